# jaxmt train iwslt15-en-vi-h100 --out runs/en-vi-h100
# Meant for ten minutes on one H100, and aimed at 32.8 BLEU. Not run yet.
# Its 40 epochs are about 150 million target tokens, which fit if the GPU trains 300,000 a second.
extends: iwslt15-en-vi-transformer
tokenizer: {vocab_size: 8000}
model: {layers: 6, decoder_layers: 4, width: 384, heads: 6, dropout: 0.3, word_dropout: 0.1}
train: {epochs: 40, batch_tokens: 16384, learning_rate: 5e-3, checkpoint_every: 2500}
