"""The Beam job: documents to shards."""
