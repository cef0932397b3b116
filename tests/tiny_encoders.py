"""Real architectures and real tokenizer classes at toy size, built with no network."""

import string

import torch
import transformers
from tokenizers import pre_tokenizers

ARCHITECTURES = ["bert", "electra", "modernbert", "roberta", "xlm-roberta", "xlnet"]
_CHARACTERS = string.ascii_letters + string.digits + string.punctuation
_WORDS = ["the", "The", "of", "in", "on", "and", "was", "is", "by", "to", "that", "it", "cat", "dog", "river", "town"]


def _wordpiece():
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *_CHARACTERS, *(f"##{c}" for c in _CHARACTERS), *_WORDS]
    vocab = {piece: index for index, piece in enumerate(dict.fromkeys(pieces))}
    return transformers.BertTokenizer(vocab=vocab, do_lower_case=False)


def _byte_level():
    merges = [("Ġ", letter) for letter in string.ascii_lowercase]
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    vocab = {piece: index for index, piece in enumerate([*pieces, *map("".join, merges)])}
    return transformers.RobertaTokenizer(vocab=vocab, merges=merges, add_prefix_space=True)


def _unigram():
    special = ["<unk>", "<s>", "</s>", "<cls>", "<sep>", "<pad>", "<mask>", "<eod>", "<eop>"]
    pieces = [*special, "▁", *_CHARACTERS, *(f"▁{word}" for word in _WORDS)]
    return transformers.XLNetTokenizer(vocab=[(piece, -1.0) for piece in pieces])


def save_tiny_encoder(architecture, folder, max_length=256):
    """Write a two-layer encoder of width 32 with its tokenizer, and return the folder."""
    tokenizer = {"bert": _wordpiece, "electra": _wordpiece, "xlnet": _unigram}.get(architecture, _byte_level)()
    shape = {"vocab_size": len(tokenizer), "pad_token_id": tokenizer.pad_token_id}
    if architecture == "xlnet":
        shape |= {"d_model": 32, "n_layer": 2, "n_head": 2, "d_head": 16, "d_inner": 64}
    else:
        shape |= {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
        shape["max_position_embeddings"] = max_length
    if architecture == "modernbert":
        shape |= {"local_attention": 8, "bos_token_id": 0, "cls_token_id": 0, "eos_token_id": 2, "sep_token_id": 2}
    # Weights well above the usual 0.02, so that what a word attends to shows in its vector.
    config = transformers.AutoConfig.for_model(architecture, initializer_range=0.1, **shape)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        transformers.AutoModel.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
