# Tables 4 to 6 of Veyseh et al. (2020), at full size: 45 fine-tuning runs, scored on dev as the paper's are.
# The paper does not say which word vectors these tables use.
format_version: 1
title: The parts and variants of CEON-LSTM
variables:
  ace:        # LDC2006T06/data/English
  ace_split:  # the folder with Gormley's bc0.files and bc1.files
seeds: [0, 1, 2]

finetune: {head: ceon-lstm, epochs: 15, batch_size: 50, learning_rate: 1e-3, weight_decay: 0}

datasets:
  ACE05: {train: "${ace}", ace_split: "${ace_split}", score_on: dev}
encoders:
  BERT: {encoder: google-bert/bert-base-cased}
methods:
  CEON-LSTM:
  # Table 4
  without SCG: {sentence_context: false}
  without SMC: {syntax_consistency: false}
  without SDPS: {path_similarity: false}
  without SCG and SMC: {sentence_context: false, syntax_consistency: false}
  without SCG and SDPS: {sentence_context: false, path_similarity: false}
  without SMC and SDPS: {syntax_consistency: false, path_similarity: false}
  without all three: {sentence_context: false, syntax_consistency: false, path_similarity: false}
  # Table 5
  Bi-ON-LSTM: {head: bi-on-lstm}
  SA-ON-LSTM: {head: sa-on-lstm}
  CE-LSTM: {head: ce-lstm}
  EP-ON-LSTM: {head: ep-on-lstm}
  SP-CEON-LSTM: {head: sp-ceon-lstm}
  SP-CEON-LSTM without the sentence vector: {head: sp-ceon-lstm-path-only}
  # Table 6
  HIS-CEON-LSTM: {head: his-ceon-lstm}
