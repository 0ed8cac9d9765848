# Not run: it needs WMT14 and days of accelerator time. The comments give the paper's tokenised BLEU, all / no UNK.
title: Bahdanau's Table 1, at full size
question: Does attention beat a fixed vector on newstest2014 en-fr, even when it is trained on shorter sentences?
base: ../configs/wmt14-en-fr-rnnsearch-50.yaml
variants:
  RNNencdec-30: {model.attention: none, model.bidirectional: false, data.max_length: 31}  # 13.93 / 24.19
  RNNsearch-30: {data.max_length: 31}  # 21.50 / 31.44
  RNNencdec-50: {model.attention: none, model.bidirectional: false}  # 17.82 / 26.71
  RNNsearch-50: {}  # 26.75 / 34.16
  RNNsearch-50*: {train.steps: 700000, train.patience: 10}  # 28.45 / 36.15, trained until validation stalled
baseline: RNNencdec-50
seeds: [1, 2, 3]
