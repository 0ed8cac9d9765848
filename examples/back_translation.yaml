# jaxmt study examples/back_translation.yaml --out runs/back-translation
# It needs no network. Add --plan to see the order of its jobs.
title: Back-translation and distillation
question: Does text that a model wrote help another model?
base: demo
measure: chrf++
seeds: [1, 2, 3]

auxiliary:
  reverse:
    data.train: {corpus: generated, source: fr, target: en}

variants:
  base: {}
  back-translated:
    data.train:
      - {corpus: generated, source: en, target: fr}
      # For French text of your own, write
      # {source: {translated_by: reverse, top_k: 10}, target: mono.fr, tag: <bt>}
      - {corpus: generated, source: {translated_by: reverse, top_k: 10}, target: fr, tag: <bt>}
  distilled:
    data.train: {corpus: generated, source: en, target: {translated_by: base}}
    data.valid: {corpus: generated, source: en, target: fr}
    data.test: {corpus: generated, source: en, target: fr}
  fine-tuned:
    train.init_from: {variant: base}
  ensemble:
    ensemble: base
