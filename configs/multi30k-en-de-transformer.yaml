# jaxmt train multi30k-en-de-transformer --out runs/en-de
# The base of the Table 3 studies. About 10 minutes on two cores.
extends: multi30k-en-fr-transformer
data:
  train: {corpus: multi30k, source: en, target: de}
model: {dropout: 0.15}
