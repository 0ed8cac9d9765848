# jaxmt train wmt14-en-fr-transformer-big --out runs/big-fr
# Vaswani's big model for French: 41.8 tokenised BLEU on newstest2014 in the paper.
# Not trained to the end with jaxmt; see docs/wmt14.md.
extends: wmt14-en-de-transformer-big
data:
  train: {tfds: wmt14_translate/fr-en, source: en, target: fr}
tokenizer: {vocab_size: 32000}
model: {dropout: 0.1}
