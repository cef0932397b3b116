"""What depmask relies on in Hugging Face's encoders, by their `model_type`."""

PACKABLE = ("bert", "electra", "modernbert", "roberta", "xlm-roberta")
"""Their packed vectors are tested to equal their padded ones."""
BERT_LIKE = ("bert", "electra", "roberta", "xlm-roberta")
"""Their layers have BERT's parts, under BERT's names."""
POSITIONS_FOLLOW_PADDING_ID = ("roberta", "xlm-roberta", "camembert", "mpnet")
