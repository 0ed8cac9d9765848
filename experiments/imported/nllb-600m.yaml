# The shape of facebook/nllb-200-distilled-600M, as `jaxmt import` would configure it.
# It has no weights and no data: jaxmt plan experiments/imported/nllb-600m.yaml --target h100
data: {train: []}
tokenizer: {vocab_size: 256206}
model:
  layers: 12
  decoder_layers: 12
  width: 1024
  heads: 16
  feed_forward: 4096
  attention_dropout: 0.1
  normalization: {name: layer, epsilon: 1.0e-5}
  norm: pre
  positions: fairseq-sinusoidal
  decoder_start: language
train: {steps: 1000, learning_rate: 5.0e-5, batch_tokens: 8192}
