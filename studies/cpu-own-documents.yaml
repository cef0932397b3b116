# Path prediction on Wikipedia and then on SciERC's own training abstracts, with 400 of its labels, for a CPU.
# With the same --output as cpu-few-labels.yaml, it shares that study's plain runs.
format_version: 1
title: Pretraining further on the task's own documents
variables:
  pretrained:  # the output of pretrain/configs/relations-small.yaml on Wikipedia
  corpus:      # the text of train.json, or its shards
  scierc:      # the folder with train.json, dev.json and test.json
seeds: [0, 1, 2]

corpus: ${corpus}
pretrain: {freeze_embeddings: true, average_with_start: 0.4, dropout: 0, learning_rate: 3e-4, head_learning_rate: 2e-3, held_out: 0}
finetune: {epochs: 10, batch_size: 16, learning_rate: 3e-4}

datasets:
  SciERC: {train: "${scierc}/train.json", test: "${scierc}/test.json", dev_fraction: 0.06, train_examples: 400, mentions: markers}
encoders:
  MiniLM-L6: {encoder: sentence-transformers/all-MiniLM-L6-v2}
methods:
  plain:
  paths, then on the abstracts: {encoder: "${pretrained}", pretrain: {objective: paths, steps: 200}}
