# jaxmt train multi30k-en-fr-sutskever --out runs/sutskever
# A short run that shows that it learns: 4 minutes on one core.
extends: multi30k-en-fr-rnnsearch
model:
  attention: none
  attend: after  # so the source reaches the decoder only through its first state
  bridge: copy
  cell: lstm
  layers: 2
  width: 128
  bidirectional: false
  reverse_source: true
  output: plain
  init: uniform
  dropout: 0.1
train: {steps: 1200, learning_rate: 8e-3, warmup: 100, checkpoint_every: 600}
