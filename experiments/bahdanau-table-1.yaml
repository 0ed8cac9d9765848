title: Bahdanau's Table 1, on the Hansards
question: >
  Does a fixed vector collapse on long sentences while attention holds? Is attention trained on 30 words ahead of a
  fixed vector trained on 50?
base:
  extends: ../configs/hansards-en-fr-transformer.yaml  # for its data
  data: {max_words: 50, max_length: 96}
  tokenizer: {vocab_size: 4000}
  model: {kind: recurrent, width: 192, embedding_size: 128, tie_embeddings: all, init: glorot}
  train: {steps: 2400, batch_tokens: 1536, learning_rate: 4e-3, warmup: 150, checkpoint_every: 800, log_every: 50}
  decode: {bleu_tokenizer: none, split_sentences: never}  # long lines are what it measures
variants:
  RNNencdec-30: {model.attention: none, model.bidirectional: false, data.max_words: 30}
  RNNsearch-30: {data.max_words: 30}
  RNNencdec-50: {model.attention: none, model.bidirectional: false}
  RNNsearch-50: {}
baseline: RNNencdec-50
seeds: [1, 2]
show:
  - the federal government must have a new economic policy for small communities .
  - we need a strong national program , and the Canadian people know that .
