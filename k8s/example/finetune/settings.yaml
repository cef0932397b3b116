train: s3://example-bucket/relations/train.jsonl
test: s3://example-bucket/relations/test.jsonl
encoder: s3://example-bucket/pretrained
output: s3://example-bucket/relation-model
