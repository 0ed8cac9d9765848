# jaxmt train multi30k-en-fr-luong --out runs/luong
# LUONG
extends: multi30k-en-fr-sutskever
model: {attention: local-p, window: 10, input_feeding: true}
