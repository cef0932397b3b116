# Path prediction on BERT-base, for relation extraction from few labels. About 20 minutes on one CPU core with bf16.
# MiniLM gained from four times as many steps, so with a GPU, try more.
encoder: google-bert/bert-base-cased
objective: paths
freeze_embeddings: true
average_with_start: 0.4
dropout: 0.0
steps: 300
held_out: 100
learning_rate: 1.0e-4
head_learning_rate: 2.0e-3
