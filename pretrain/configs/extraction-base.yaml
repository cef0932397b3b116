# The whole extractor on RoBERTa-base. About 40 minutes on one CPU core; with a GPU, try more steps.
encoder: FacebookAI/roberta-base
objective: extraction
min_names: 2
steps: 400
batch_size: 32
held_out: 100
