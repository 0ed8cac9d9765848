title: Kinds of attention
question: >
  On Multi30k English to French, at similar size and after equal tokens, is additive, dot or general attention in
  RNNsearch best, or the Transformer?
base:
  extends: ../configs/multi30k-en-fr-rnnsearch.yaml
  tokenizer: {vocab_size: 4000}
  model: {width: 192, dropout: 0.1}
  train: {steps: 1200, batch_tokens: 1024, learning_rate: 5e-3, warmup: 120, checkpoint_every: 300, log_every: 30}
variants:
  additive: {}
  dot: {model.attention: dot}
  general: {model.attention: general}
  Transformer:
    model: {kind: transformer, layers: 2, width: 128, heads: 4, norm: pre, dropout: 0.1}
    train.batch_tokens: 896  # packed rows hold less padding, so this is as many real tokens
baseline: additive
seeds: [1, 2, 3]
show: [A small boy in a red shirt is holding a black cat.]
