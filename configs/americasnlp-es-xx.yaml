# jaxmt train americasnlp-es-xx --out runs/es-xx
# 3 minutes on two cores. Spanish into nine languages, for a fifth of an epoch: 4.66 mean chrF++.
# It is scored on the task's dev sets. Without data.test, the corpus supplies its test set.
data:
  train:
    corpus: americasnlp2021
    source: &spanish [es, es, es, es, es, es, es, es, es]
    target: &nine [aym, bzd, cni, gn, hch, nah, oto, shp, tar]
  test: {corpus: americasnlp2021, split: valid, source: *spanish, target: *nine}
  temperature: 5
  filters: [duplicates, copies]
tokenizer: {vocab_size: 4000}
model: {layers: 2, width: 96, heads: 4, norm: pre, dropout: 0.0}
train: {steps: 600, batch_tokens: 1024, learning_rate: 5e-3, checkpoint_every: 600, select_by: chrf++}
decode: {metrics: [chrf++], beam: 1}
