# jaxmt train wmt14-en-de-transformer-big --out runs/big
# Vaswani's big model: 28.4 tokenised BLEU on newstest2014 in the paper.
# Not trained to the end with jaxmt; see docs/wmt14.md.
extends: wmt14-en-de-transformer-base
model: {width: 1024, heads: 16, feed_forward: 4096, dropout: 0.3}
train: {steps: 300000, checkpoint_every: 600, average_last: 20}
