"""The DeepSpeed job: shards to an encoder."""
