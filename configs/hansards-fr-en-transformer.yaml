# jaxmt train hansards-fr-en-transformer --out runs/hansards-reverse
# The other direction, for `jaxmt align --reverse`. 21.3 BLEU on House debates.
extends: hansards-en-fr-transformer
data:
  train: {source: $JAXMT_DATA/hansards/train.fr.gz, target: $JAXMT_DATA/hansards/train.en.gz}
  valid: {source: $JAXMT_DATA/hansards/valid.fr.gz, target: $JAXMT_DATA/hansards/valid.en.gz}
  test: {source: $JAXMT_DATA/hansards/test.fr.gz, target: $JAXMT_DATA/hansards/test.en.gz}
