extends: multi30k-en-fr-transformer
data:
  train: {corpus: multi30k, source: en, target: de}
model: {dropout: 0.15}
