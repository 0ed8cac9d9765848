# jaxmt train wmt14-en-de-transformer-base --out runs/base
# Vaswani's base model: 12 hours on eight P100s in the paper, for 27.3 tokenised BLEU on newstest2014.
# Not trained to the end with jaxmt; see docs/wmt14.md.
data:
  train: {tfds: wmt14_translate/de-en, source: en, target: de}
  max_length: 256
tokenizer: {vocab_size: 37000}
model: {kind: transformer, layers: 6, width: 512, heads: 8, feed_forward: 2048, dropout: 0.1}
train:
  steps: 100000
  batch_tokens: 25000
  row_length: 64
  schedule: inverse_sqrt
  warmup: 4000
  beta2: 0.98
  epsilon: 1e-9
  clip_norm: null
  label_smoothing: 0.1
  checkpoint_every: 1500  # the paper's ten minutes
  average_last: 5
decode: {beam: 4, length_penalty: 0.6, max_extra_length: 50, max_length_ratio: 1, split_sentences: never}
