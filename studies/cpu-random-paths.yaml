# Path prediction beside first-order dependency masking, from random weights, for a CPU.
# The fine-tuning settings were chosen on rows held out from the training file.
format_version: 1
title: Both objectives from random weights, on a CPU
variables:
  corpus:   # about 8M words of Wikipedia: the shards that `depmask parse` wrote, or text, which is then parsed
  semeval:  # the folder with TRAIN_FILE.TXT and TEST_FILE_FULL.TXT
seeds: [0, 1, 2]

corpus: ${corpus}
pretrain: {steps: 6000, batch_size: 64, learning_rate: 1e-3, dropout: 0, held_out: 1000}
finetune: {epochs: 10, dropout: 0.25, learning_rate: 4e-4, mentions: pooled}

datasets:
  SemEval: {train: "${semeval}/TRAIN_FILE.TXT", test: "${semeval}/TEST_FILE_FULL.TXT", dev_fraction: 0.025}
encoders:
  4 x 192:
    encoder: google-bert/bert-base-uncased  # only its tokenizer and its configuration are fetched
    shape: {num_hidden_layers: 4, hidden_size: 192, num_attention_heads: 4, intermediate_size: 768}
methods:
  both: {pretrain: {objective: both, max_order: 1}}
