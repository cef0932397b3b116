# CEON-LSTM on SciERC's related pairs, with each of its three parts removed, for a CPU.
format_version: 1
title: The parts of CEON-LSTM on SciERC, on a CPU
variables:
  scierc:  # the folder with train.json, dev.json and test.json
  vectors: en_core_web_md  # an installed spaCy model, or a word2vec or GloVe file
seeds: [0, 1, 2]

finetune: {head: ceon-lstm, epochs: 6, batch_size: 50, learning_rate: 1e-3, weight_decay: 0}

datasets:
  SciERC: {train: "${scierc}/train.json", dev: "${scierc}/dev.json", test: "${scierc}/test.json"}
encoders:
  static vectors: {vectors: "${vectors}"}
methods:
  CEON-LSTM:
  without SCG: {sentence_context: false}
  without SMC: {syntax_consistency: false}
  without SDPS: {path_similarity: false}
