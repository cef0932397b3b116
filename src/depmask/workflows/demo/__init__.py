"""`depmask demo`. Its `relations.tsv` is model-written and model-labelled, about invented people and firms."""
