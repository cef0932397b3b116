# Path prediction on MiniLM, for relation extraction from few labels. About 15 minutes on one CPU core with bf16.
encoder: sentence-transformers/all-MiniLM-L6-v2
objective: paths
freeze_embeddings: true
average_with_start: 0.4
dropout: 0.0
steps: 1200
held_out: 100
learning_rate: 3.0e-4
head_learning_rate: 2.0e-3
