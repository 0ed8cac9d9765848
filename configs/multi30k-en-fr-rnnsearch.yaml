# jaxmt train multi30k-en-fr-rnnsearch --out runs/rnnsearch
# About 18 minutes on two cores.
data:
  train: {corpus: multi30k, source: en, target: fr}
  max_length: 64
tokenizer: {vocab_size: 6000}
model: {kind: recurrent, attention: additive, width: 256, embedding_size: 128, dropout: 0.25, tie_embeddings: all, init: glorot}
train:
  steps: 5800
  batch_tokens: 1536
  learning_rate: 3e-3
  warmup: 300
  weight_decay: 0.1
  checkpoint_every: 1500
decode: {beam: 5, length_penalty: 1.0}
