# Is pretraining worth it on my data? Compares MiniLM with and without it, by number of labels.
#   depmask study studies/my-data.yaml --output runs/mine --set data=my.csv corpus=my-documents/
format_version: 1
title: Is pretraining worth it on my data?
variables:
  data:    # labelled examples, in any format that `depmask finetune` reads
  corpus:  # unlabelled documents or a dump, which are parsed once; or shards. Some 70,000 sentences are used
seeds: [0, 1, 2]

corpus: ${corpus}
datasets:
  my data:
    train: ${data}
    test_fraction: 0.3
    train_examples: [100, 400, 1600, all]  # those that the data lacks are passed over
encoders:
  MiniLM-L6: {encoder: sentence-transformers/all-MiniLM-L6-v2}
methods:
  plain:
  extraction:
    pretrain:  # pretrain/configs/extraction-small.yaml
      objective: extraction
      min_names: 2
      steps: 1500
      batch_size: 48
      held_out: 100
