title: Which initialisation suits which optimizer?
question: >
  Early in training RNNsearch on Multi30k English to French, do the paper's small Gaussians or Glorot's weights score
  better on the validation set, under Adam and under the paper's Adadelta?
base:
  extends: ../configs/multi30k-en-fr-rnnsearch.yaml
  tokenizer: {vocab_size: 4000}
  model: {width: 192, dropout: 0.1, tie_embeddings: none}
  train: {steps: 600, batch_tokens: 1024, learning_rate: null, warmup: null, weight_decay: 0, checkpoint_every: 200, log_every: 20}
  decode: {beam: 1}
variants:
  Adam, paper's: {model.init: bahdanau}
  Adam, Glorot's: {model.init: glorot}
  Adadelta, paper's:
    model.init: bahdanau
    train: &adadelta {optimizer: adadelta, schedule: constant, warmup: 0, loss_per: batch}
  Adadelta, Glorot's:
    model.init: glorot
    train: *adadelta
score_on: valid
seeds: [1, 2, 3]
show: [A small boy in a red shirt is holding a black cat.]
