# spaCy's small model on every core of this machine:
#   python pipelines/run.py DUMP --output corpus --config pipelines/configs/local.yaml
parser: spacy
parser_model: en_core_web_sm
min_words: 10
