# The whole extractor on MiniLM, for a laptop. About 30 minutes on one CPU core; 500 steps give most of the gain.
encoder: sentence-transformers/all-MiniLM-L6-v2
objective: extraction
# So short a run learns more from the sentences that are rich in names. For text with few, give --min-names 0.
min_names: 2
steps: 1500
batch_size: 48
held_out: 100
