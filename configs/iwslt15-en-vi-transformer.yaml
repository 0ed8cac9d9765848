# jaxmt train iwslt15-en-vi-transformer --out runs/en-vi
# Meant for about 2.5 hours on two cores, and aimed at 31.7 BLEU. Not run yet. docs/data.md lists its files.
data:
  train: {source: $JAXMT_DATA/iwslt15-en-vi/train.en.gz, target: $JAXMT_DATA/iwslt15-en-vi/train.vi.gz}
  valid: {source: $JAXMT_DATA/iwslt15-en-vi/dev.en.gz, target: $JAXMT_DATA/iwslt15-en-vi/dev.vi.gz}
  test: {source: $JAXMT_DATA/iwslt15-en-vi/test.en.gz, target: $JAXMT_DATA/iwslt15-en-vi/test.vi.gz}
  max_length: 128
tokenizer: {vocab_size: 6000}
model: {kind: transformer, layers: 5, decoder_layers: 3, width: 256, heads: 4, norm: pre, positions: rotary, dropout: 0.15}
train:
  epochs: 16
  batch_tokens: 4096
  row_length: 64
  optimizer: muon
  learning_rate: 6e-3
  warmup: 400
  weight_decay: 0.1
  checkpoint_every: 2000
# Published scores are on the corpus's own tokens, and on whole lines.
decode: {beam: 5, length_penalty: 1.0, bleu_tokenizer: none, split_sentences: never}
