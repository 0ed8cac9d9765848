# jaxmt train tatoeba-en-ar-transformer --out runs/en-ar
# Under 10 minutes on two cores. 12.4 BLEU and 35.0 chrF on held-out pairs. docs/data.md lists its file.
data:
  train: {tsv: $JAXMT_DATA/tatoeba/en-ar.tsv.gz, source: 1, target: 2}
  held_out: 500
  max_length: 48
tokenizer: {vocab_size: 3000}
model: {kind: transformer, layers: 2, width: 128, heads: 4, norm: pre, dropout: 0.2}
train: {steps: 2000, batch_tokens: 1536, learning_rate: 5e-3, warmup: 200, weight_decay: 0.1, checkpoint_every: 1000}
decode: {beam: 5, length_penalty: 1.0}
