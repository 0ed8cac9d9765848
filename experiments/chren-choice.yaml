title: What helps on Cherokee to English
question: On a few thousand pairs, which vocabulary, regulariser, optimizer and model are best?
base:
  data:
    train: {corpus: chren, source: chr, target: en}
    max_pairs: 4000  # a third, so that a run of five minutes is long enough to overfit
    max_words: 41
    max_length: 256
  tokenizer: {vocab_size: 2000}
  model: {layers: 2, width: 128, feed_forward: 256, heads: 4, norm: pre, positions: rotary, dropout: 0.1}
  train:
    {steps: 1800, batch_tokens: 1024, row_length: 64, optimizer: muon, learning_rate: 0.01, weight_decay: 0.1, checkpoint_every: 1800}
  decode: {beam: 1}
variants:  # those without `tune` keep the rate that the base chose
  base: {tune: {train.learning_rate: [0.01, 0.02]}}
  1,000 subwords: {tokenizer.vocab_size: 1000}
  4,000 subwords: {tokenizer.vocab_size: 4000}
  subword sampling: {data.subword_sampling: 0.1}
  word dropout: {model.word_dropout: 0.1}
  R-Drop: {train.loss: r_drop}
  Adam:
    train.optimizer: adam
    tune: {train.learning_rate: [0.003, 0.006]}
  RNNsearch:
    model: {kind: recurrent, width: 128, tie_embeddings: all, dropout: 0.1}
    tune: {train.learning_rate: [0.01, 0.02]}
seeds: [1, 2]
score_on: valid
