# A student for `depmask parse --parser native` on GPUs, where a larger encoder costs little.
# It wants a sample of about 10M words. These settings have not been tuned.
encoder: FacebookAI/roberta-base
max_order: 1
connection_loss: softmax
scorer: biaffine
steps: 20000
batch_size: 64
learning_rate: 5.0e-5
head_learning_rate: 1.0e-3
