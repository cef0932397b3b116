# The CEON-LSTM paper's model on SciERC's related pairs.
# For its word2vec rows, add: --encoder null --vectors GoogleNews-vectors-negative300.bin
#   python finetune/run.py --config finetune/configs/scierc-ceon-lstm.yaml --output DIR \
#     --train train.json --dev dev.json --test test.json
format: scierc
head: ceon-lstm
encoder: google-bert/bert-base-cased
epochs: 8  # the paper gives none
batch_size: 50
learning_rate: 1.0e-3
weight_decay: 0.0
consistency_weight: 1.0
path_weight: 1.0
