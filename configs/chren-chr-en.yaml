# jaxmt train chren-chr-en --out runs/chr-en
# Under an hour on one core. The model, the optimizer and the vocabulary follow the leads of the study `chren-choice`.
data:
  train: {corpus: chren, source: chr, target: en}
  tests:
    out-of-domain: {corpus: chren, split: out_test, source: chr, target: en}
  max_length: 96
tokenizer: {vocab_size: 4000}
model: {kind: recurrent, width: 192, embedding_size: 128, tie_embeddings: all, dropout: 0.2, word_dropout: 0.05}
train:
  steps: 7000
  batch_tokens: 1536
  optimizer: muon
  learning_rate: 0.015
  warmup: 300
  weight_decay: 0.1
  checkpoint_every: 1750
decode: {beam: 5, length_penalty: 1.0}
