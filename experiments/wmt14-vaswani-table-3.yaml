# Not run: it needs WMT14 and days of accelerator time. The comments give the paper's tokenised BLEU.
title: Vaswani's Table 3, at full size
question: Which of the paper's single-run differences on newstest2013 en-de survive error bars?
base:
  extends: ../configs/wmt14-en-de-transformer-base.yaml
  data:
    test: {tfds: wmt14_translate/de-en, split: validation, source: en, target: de}
  # The table is on the validation set, so that set must choose nothing: only the last step is validated.
  train: {average_last: 1, validate_every: 1000000}
variants:
  base: {}  # 25.8
  A, 1 head: {model.heads: 1}  # 24.9
  A, 4 heads: {model.heads: 4}  # 25.5
  A, 16 heads: {model.heads: 16}  # 25.8
  A, 32 heads: {model.heads: 32}  # 25.4
  B, keys of 16: {model.key_size: 16}  # 25.1
  B, keys of 32: {model.key_size: 32}  # 25.4
  C, 2 layers: {model.layers: 2}  # 23.7
  C, 4 layers: {model.layers: 4}  # 25.3
  C, 8 layers: {model.layers: 8}  # 25.5
  C, width 256: {model.width: 256}  # 24.5
  C, width 1024: {model.width: 1024}  # 26.0
  C, feed-forward 1024: {model.feed_forward: 1024}  # 25.4
  C, feed-forward 4096: {model.feed_forward: 4096}  # 26.2
  D, no dropout: {model.dropout: 0}  # 24.6
  D, dropout 0.2: {model.dropout: 0.2}  # 25.5
  D, no smoothing: {train.label_smoothing: 0}  # 25.3
  D, smoothing 0.2: {train.label_smoothing: 0.2}  # 25.7
  E, learned positions: {model.positions: learned}  # 25.7
  big: {model: {width: 1024, feed_forward: 4096, heads: 16, dropout: 0.3}, train.steps: 300000}  # 26.4
seeds: [1, 2, 3]
