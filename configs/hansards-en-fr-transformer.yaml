# jaxmt train hansards-en-fr-transformer --out runs/hansards
# About 15 minutes on one core. 25.0 BLEU on House debates. docs/data.md lists its files.
extends: multi30k-en-fr-transformer
data:
  train: {source: $JAXMT_DATA/hansards/train.en.gz, target: $JAXMT_DATA/hansards/train.fr.gz}
  valid: {source: $JAXMT_DATA/hansards/valid.en.gz, target: $JAXMT_DATA/hansards/valid.fr.gz}
  test: {source: $JAXMT_DATA/hansards/test.en.gz, target: $JAXMT_DATA/hansards/test.fr.gz}
  max_length: 96
model: {dropout: 0.0}
train: {optimizer: muon, learning_rate: 7e-3, steps: 4500, warmup: 200, checkpoint_every: 1500}
