# The CEON-LSTM paper's model on SPOUSE. Only the paper's training articles are published, so dev and test
# are documents held out from those, and the score is not comparable with the paper's.
# For its word2vec rows, add: --encoder null --vectors GoogleNews-vectors-negative300.bin
#   python finetune/run.py --config finetune/configs/spouse-ceon-lstm.yaml --output DIR \
#     --train gold_labels_all.tsv.gz
format: spouse
dev_fraction: 0.1
test_fraction: 0.1
head: ceon-lstm
encoder: google-bert/bert-base-cased
epochs: 15
batch_size: 50
learning_rate: 1.0e-3
weight_decay: 0.0
consistency_weight: 1.0
path_weight: 1.0
