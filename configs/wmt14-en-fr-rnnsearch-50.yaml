# jaxmt train wmt14-en-fr-rnnsearch-50 --out runs/rnnsearch-50
# Bahdanau's RNNsearch-50: 26.75 tokenised BLEU on newstest2014 in the paper, 34.16 without unknown words.
# Not trained to the end with jaxmt; see docs/wmt14.md.
data:
  train: {tfds: wmt14_translate/fr-en, source: en, target: fr}
  max_length: 51  # 50 words and the end token
tokenizer: {kind: words, vocab_size: 30003, moses: {source: en, target: fr}}
model: {kind: recurrent, attention: additive, width: 1000, embedding_size: 620, maxout_size: 500, attention_size: 1000, init: bahdanau}
train:
  steps: 300000
  batch_sentences: 80
  optimizer: adadelta
  rho: 0.95
  epsilon: 1e-6
  schedule: constant
  warmup: 0
  clip_norm: 1
  loss_per: batch
  label_smoothing: 0
  checkpoint_every: 10000
  select_by: loss
decode: {beam: 12, length_penalty: 0, max_length_ratio: 3, split_sentences: never}
