# jaxmt train multi30k-en-fr-luong --out runs/luong
# A short run that shows that it learns: under 8 minutes on two cores. Test 2016: 18.7 BLEU.
extends: multi30k-en-fr-sutskever
model: {attention: local-p, window: 10, input_feeding: true}
