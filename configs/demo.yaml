# jaxmt train demo --out runs/first
# 3 minutes on two cores, with no network. 98.85 BLEU on generated sentences.
data:
  train: {corpus: generated, source: en, target: fr}
tokenizer: {vocab_size: 800}
model: {kind: transformer, layers: 2, width: 64, heads: 4, norm: pre, dropout: 0.0}
train: {steps: 1500, batch_tokens: 1024, learning_rate: 6e-3, checkpoint_every: 500}
