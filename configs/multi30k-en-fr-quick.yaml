# jaxmt train multi30k-en-fr-quick --out runs/quick
# 4 minutes on two cores, to 53 greedy BLEU on validation: see docs/performance.md.
extends: multi30k-en-fr-transformer
model: {positions: rotary, dropout: 0}
train: {optimizer: muon, steps: 800, learning_rate: 1e-2, warmup: 80}
