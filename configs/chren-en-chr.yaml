# jaxmt train chren-en-chr --out runs/en-chr
# Under an hour on one core.
extends: chren-chr-en
data:
  train: {corpus: chren, source: en, target: chr}
  tests:
    out-of-domain: {corpus: chren, split: out_test, source: en, target: chr}
train: {steps: 5000, checkpoint_every: 2500}
