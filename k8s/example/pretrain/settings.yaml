shards: s3://example-bucket/corpus
output: s3://example-bucket/pretrained
encoder: google-bert/bert-base-cased
steps: 21875
batch_size: 1024
learning_rate: 6.0e-5
warmup: 0.06
loader_workers: 4
