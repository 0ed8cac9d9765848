title: Vaswani's Table 3, scaled down
question: On Multi30k English to German, which of the paper's single-run differences survive error bars?
base:
  extends: ../configs/multi30k-en-de-transformer.yaml
  tokenizer: {vocab_size: 4000}
  model: {layers: 2, dropout: 0.1}
  train: {steps: 1100, batch_tokens: 1024, warmup: 110, checkpoint_every: 550, log_every: 25}
  decode: {split_sentences: never}
variants:
  base: {}
  one head: {model.heads: 1}
  many heads: {model.heads: 16}  # four times the base's, like the paper's 32
  small keys: {model.key_size: 8}  # a quarter of the base's, like the paper's 16
  no dropout: {model.dropout: 0}
  no smoothing: {train.label_smoothing: 0}
  learned positions: {model.positions: learned}
  no positions: {model.positions: none}  # not in the paper
seeds: [1, 2, 3]
show: [A small boy has put a red ball on the table.]
