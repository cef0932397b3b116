# CEON-LSTM's own rows of tables 1 to 3 of Veyseh et al. (2020), at full size: 18 fine-tuning runs.
format_version: 1
title: CEON-LSTM on ACE 2005, SPOUSE and SciERC
variables:
  word2vec:   # GoogleNews-vectors-negative300.bin; without it, give --only BERT
  ace:        # LDC2006T06/data/English; without it, give --only SPOUSE SciERC
  ace_split:  # the folder with Gormley's bc0.files and bc1.files
  spouse:     # the folder with gold_labels_all.tsv.gz and brat_spouse.zip
  scierc:     # the folder with train.json, dev.json and test.json
seeds: [0, 1, 2]

finetune: {epochs: 15, batch_size: 50, learning_rate: 1e-3, weight_decay: 0}

datasets:
  ACE05: {train: "${ace}", ace_split: "${ace_split}", domains: [bc, cts, wl]}
  # Only the paper's training articles are published, so this test set is not the paper's.
  SPOUSE: {train: "${spouse}/gold_labels_all.tsv.gz", test_fraction: 0.1}
  SciERC: {train: "${scierc}/train.json", dev: "${scierc}/dev.json", test: "${scierc}/test.json"}
encoders:
  word2vec: {vectors: "${word2vec}"}
  BERT: {encoder: google-bert/bert-base-cased}
methods:
  CEON-LSTM: {head: ceon-lstm}
