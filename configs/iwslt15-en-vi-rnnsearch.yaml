# jaxmt train iwslt15-en-vi-rnnsearch --out runs/en-vi-rnnsearch
# Meant for about an hour on two cores, and aimed at 27.5 BLEU. Not run yet.
extends: iwslt15-en-vi-transformer
model: {kind: recurrent, attention: additive, width: 320, embedding_size: 192, tie_embeddings: all, dropout: 0.1}
train: {epochs: 8, batch_tokens: 3072, row_length: null, learning_rate: 8e-3, warmup: 300}
