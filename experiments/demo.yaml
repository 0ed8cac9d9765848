title: Does attention rescue long sentences?
question: >
  A fixed vector, additive attention and the Transformer, on a generated English-French corpus whose
  sentences chain up to seven clauses.
base:
  extends: ../configs/demo.yaml
  train: {steps: 600, checkpoint_every: 200, log_every: 20}
  decode: {beam: 1}
variants:
  RNNencdec:
    model: {kind: recurrent, attention: none, width: 64, init: glorot, tie_embeddings: all}
    train.learning_rate: 0.012
  RNNsearch:
    model: {kind: recurrent, attention: additive, width: 64, init: glorot, tie_embeddings: all}
    train.learning_rate: 0.012
  Transformer: {}
baseline: RNNencdec
seeds: [1, 2]
