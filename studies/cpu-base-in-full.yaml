# RoBERTa-base with all of SemEval's labels, plain and after two kinds of pretraining.
# One run each, of nearly three hours on a CPU core without bf16. With a GPU, add seeds.
format_version: 1
title: Pretraining RoBERTa-base for all of SemEval
variables:
  corpus:   # about 8M words of Wikipedia: the shards that `depmask parse` wrote, or text, which is then parsed
  semeval:  # the folder with TRAIN_FILE.TXT and TEST_FILE_FULL.TXT
seeds: [0]

corpus: ${corpus}
pretrain: {held_out: 100}
finetune: {mentions: markers, epochs: 6, keep_epoch: last, batch_size: 32, learning_rate: 8e-5, layer_decay: 0.9}

datasets:
  SemEval: {train: "${semeval}/TRAIN_FILE.TXT", test: "${semeval}/TEST_FILE_FULL.TXT", dev_fraction: 0.025}
encoders:
  RoBERTa-base: {encoder: FacebookAI/roberta-base}
methods:
  plain:
  paths:
    pretrain:  # pretrain/configs/relations-base.yaml
      objective: paths
      freeze_embeddings: true
      average_with_start: 0.4
      dropout: 0
      steps: 300
      learning_rate: 1e-4
      head_learning_rate: 2e-3
  extraction:
    pretrain: {objective: extraction, min_names: 2, steps: 400}  # pretrain/configs/extraction-base.yaml
