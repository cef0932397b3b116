"""The word-level encoder, packing and the dependency heads."""
