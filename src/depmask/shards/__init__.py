"""The shard format: schema, manifest, writer and reader."""
