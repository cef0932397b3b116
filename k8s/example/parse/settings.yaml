# Laid over pipelines/configs/flink.yaml.
inputs: [s3://example-bucket/wikipedia]
output: s3://example-bucket/corpus
sample: 0.25
device: cuda
