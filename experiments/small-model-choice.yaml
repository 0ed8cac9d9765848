title: Choosing the small model's recipe
question: In short runs on lowercased, tokenised Multi30k English to German, which design does best on the validation set?
base:
  extends: ../configs/multi30k-en-de-transformer.yaml
  data:
    train: {corpus: multi30k-tokenized, source: en, target: de}
  model: {layers: 4, feed_forward: 256, dropout: 0.1}
  train: {steps: 1600, warmup: 300, checkpoint_every: 800, log_every: 50}
  decode: {bleu_tokenizer: none}
variants:
  base: {}
  rotary: {model.positions: rotary}
  post-norm: {model.norm: post}
  3 wider layers: {model.layers: 3, model.feed_forward: 512}
  3,000 subwords: {tokenizer.vocab_size: 3000}
score_on: valid
seeds: [1]
show: [a small boy has put a red ball on the table .]
