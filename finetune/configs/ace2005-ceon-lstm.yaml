# The CEON-LSTM paper's model across ACE 2005's domains. LISTS holds Gormley's bc0.files and bc1.files.
# For its word2vec rows, add: --encoder null --vectors GoogleNews-vectors-negative300.bin
#   python finetune/run.py --config finetune/configs/ace2005-ceon-lstm.yaml --output DIR \
#     --train LDC2006T06/data/English --ace-split LISTS
format: ace2005
head: ceon-lstm
encoder: google-bert/bert-base-cased
epochs: 15
batch_size: 50
learning_rate: 1.0e-3
weight_decay: 0.0
consistency_weight: 1.0
path_weight: 1.0
