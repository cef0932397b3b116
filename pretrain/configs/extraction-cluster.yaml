# The whole extractor on RoBERTa-large, from 10M sentences, in batches that fill eight GPUs. It has not been tuned.
encoder: FacebookAI/roberta-large
objective: extraction
steps: 10000
batch_size: 1024
head_learning_rate: 1.0e-3
warmup: 0.06
# A long run may forget what words mean, so compare its stages on your dev set.
export_steps: [1000, 3000]
device: cuda
zero_stage: 2
compile: true
loader_workers: 2
