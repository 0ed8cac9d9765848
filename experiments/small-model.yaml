title: The best small model
question: On lowercased, tokenised Multi30k English to German, can one run of 90 minutes reach Transformer-Tiny's 41.0 BLEU?
base:
  extends: ../configs/multi30k-en-de-transformer.yaml
  data:
    train: {corpus: multi30k-tokenized, source: en, target: de}
  model: {layers: 4, feed_forward: 256, positions: rotary, dropout: 0.25}  # the winner of small-model-choice, with more dropout
  train: {steps: 11000, batch_tokens: 2048, warmup: 800, checkpoint_every: 500, validate_every: 1000, average_last: 5}
  decode: {bleu_tokenizer: none}
variants:
  small: {}
seeds: [1]
show: [a small boy has put a red ball on the table .]
