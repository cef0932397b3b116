# The dependency-masking paper's model on ACE 2005. Add --head gcn or --head gat for its baselines.
# LISTS holds Miwa and Bansal's train, dev and test.
#   python finetune/run.py --config finetune/configs/ace2005-biaffine.yaml --output DIR \
#     --train LDC2006T06/data/English --ace-split LISTS
format: ace2005
head: biaffine
encoder: google-bert/bert-base-cased
mentions: markers
epochs: 4
batch_size: 32  # the paper tries 16 and 32
learning_rate: 5.0e-5  # and 1e-5
warmup: 0.1  # and 0.08, 0.2
head_dropout: 0.33
