title: Table 3's open rows, tuned
question: With a tuned learning rate and enough epochs to overfit, do heads, key size and dropout matter as in the paper?
base:
  extends: ../configs/multi30k-en-de-transformer.yaml
  data: {max_pairs: 2000}
  tokenizer: {vocab_size: 1500}
  model: {layers: 2, dropout: 0.1}
  train: {steps: 800, batch_tokens: 1024, warmup: 80, checkpoint_every: 800, log_every: 25}  # the last weights, as in the paper
  decode: {split_sentences: never}
variants:
  base: {}
  one head: {model.heads: 1}
  small keys: {model.key_size: 8}
  no dropout: {model.dropout: 0}
tune: {train.learning_rate: [2e-3, 4e-3, 8e-3]}
seeds: [1, 2, 3]
show: [A small boy has put a red ball on the table.]
