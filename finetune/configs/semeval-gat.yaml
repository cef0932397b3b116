# The dependency-masking paper's GAT baseline on SemEval-2010 task 8.
# The paper parses with benepar: add --parser benepar.
#   python finetune/run.py --config finetune/configs/semeval-gat.yaml --output DIR \
#     --train TRAIN_FILE.TXT --test TEST_FILE_FULL.TXT
format: semeval
dev_fraction: 0.05
head: gat
encoder: google-bert/bert-base-cased
mentions: markers
epochs: 4
batch_size: 32  # the paper tries 16 and 32
learning_rate: 5.0e-5  # and 1e-5
warmup: 0.1  # and 0.08, 0.2
head_dropout: 0.33
