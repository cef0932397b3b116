# The paper's trees on one machine, with a parser on each of its GPUs:
#   python pipelines/run.py DUMP --output corpus --config pipelines/configs/local-paper.yaml
parser: benepar
parser_model: benepar_en3
label_scheme: stanford
min_words: 10
# The paper's 700,000 steps of 32 sentences read a quarter of its corpus.
sample: 0.25
