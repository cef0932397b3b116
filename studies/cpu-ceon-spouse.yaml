# CEON-LSTM on SPOUSE, once, for a CPU. Only the paper's training articles are published, so dev and test are
# documents held out from those, and the score is not comparable with the paper's.
format_version: 1
title: CEON-LSTM on SPOUSE, on a CPU
variables:
  spouse:  # the folder with gold_labels_all.tsv.gz and brat_spouse.zip
  vectors: en_core_web_md  # an installed spaCy model, or a word2vec or GloVe file
seeds: [0]

finetune: {epochs: 2, batch_size: 50, learning_rate: 1e-3, weight_decay: 0}

datasets:
  SPOUSE: {train: "${spouse}/gold_labels_all.tsv.gz", test_fraction: 0.1}
encoders:
  static vectors: {vectors: "${vectors}"}
methods:
  CEON-LSTM: {head: ceon-lstm}
