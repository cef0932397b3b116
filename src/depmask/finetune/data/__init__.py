"""Relation examples, and the readers of benchmarks and of users' own files."""
