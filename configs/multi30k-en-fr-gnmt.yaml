# jaxmt train multi30k-en-fr-gnmt --out runs/gnmt
# A short run that shows that it learns: 6 minutes on one core. Test 2016: 34.4 BLEU.
extends: multi30k-en-fr-rnnsearch
model:
  cell: lstm
  layers: 3
  width: 128
  bidirectional: bottom
  attend: bottom
  residual: true
  dropout: 0.1
train: {steps: 2000, learning_rate: 6e-3, warmup: 150, checkpoint_every: 1000}
decode: {length_penalty: 0.2, coverage_penalty: 0.2}
