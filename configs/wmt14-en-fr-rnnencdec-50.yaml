# jaxmt train wmt14-en-fr-rnnencdec-50 --out runs/rnnencdec-50
# Bahdanau's baseline RNNencdec-50: 17.82 tokenised BLEU on newstest2014 in the paper, 26.71 without unknown words.
# Not trained to the end with jaxmt; see docs/wmt14.md.
extends: wmt14-en-fr-rnnsearch-50
model: {attention: none, attention_size: null, bidirectional: false}
