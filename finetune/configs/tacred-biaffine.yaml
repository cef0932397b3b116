# TACRED is in neither paper; these are the dependency-masking paper's settings.
#   python finetune/run.py --config finetune/configs/tacred-biaffine.yaml --output DIR \
#     --train train.json --dev dev.json --test test.json
format: tacred
head: biaffine
encoder: google-bert/bert-base-cased
mentions: markers
epochs: 4
batch_size: 32  # the paper tries 16 and 32
learning_rate: 5.0e-5  # and 1e-5
warmup: 0.1  # and 0.08, 0.2
head_dropout: 0.33
