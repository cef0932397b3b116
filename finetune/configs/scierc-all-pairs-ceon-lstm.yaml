# CEON-LSTM on every pair of entities in SciERC's sentences, a harder task than the paper's.
#   python finetune/run.py --config finetune/configs/scierc-all-pairs-ceon-lstm.yaml --output DIR \
#     --train train.json --dev dev.json --test test.json
format: scierc-all-pairs
head: ceon-lstm
encoder: google-bert/bert-base-cased
epochs: 15
batch_size: 50
learning_rate: 1.0e-3
weight_decay: 0.0
consistency_weight: 1.0
path_weight: 1.0
