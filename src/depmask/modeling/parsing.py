"""The first-order head as a dependency parser."""

import warnings
from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from depmask.errors import UserError
from depmask.modeling.dependency_model import DependencyModel
from depmask.modeling.devices import compute_dtype
from depmask.modeling.packing import PackedBatch, pack
from depmask.modeling.scorers import candidate_pairs
from depmask.syntax.decoding import best_tree
from depmask.syntax.trees import tree_fault


class Parse(NamedTuple):
    heads: list[int]
    deprels: list[str]
    confidence: float
    """The share of the words, from 0 to 1, that the model expects to have the right head and label."""


def load_for_parsing(
    folder: str, device: torch.device, precision: Literal["auto", "fp32", "bf16", "int8"] = "auto"
) -> DependencyModel:
    model = DependencyModel.load(folder).to(device)
    if precision != "int8":
        for parameter in model.parameters():  # not buffers: rotary frequencies need fp32
            parameter.data = parameter.data.to(compute_dtype(precision, device))
    elif device.type == "cpu":
        with warnings.catch_warnings(action="ignore"):  # torch means to move this to another package
            layers = {nn.Linear: torch.ao.quantization.per_channel_dynamic_qconfig}
            torch.ao.quantization.quantize_dynamic(model.encoder, layers, inplace=True)
    else:
        raise UserError("--precision int8 is for a CPU; drop it, or give --device cpu")
    return model


@torch.inference_mode()
def parse_batch(model: DependencyModel, sentences: Sequence[Sequence[str]]) -> list[Parse | None]:
    """A tree for each sentence, or None where it has more words than the encoder takes."""
    encoded = [model.encoder.tokenizer.encode(words) for words in sentences]
    fitting = [sentence for sentence in encoded if sentence]
    if not fitting:
        return [None] * len(sentences)
    batch = pack(fitting).to(next(model.heads.parameters()).device)
    lengths = [len(sentence.anchors) - 1 for sentence in fitting]
    vectors = model.encoder(batch)
    scores = model.scorers[0].connections(vectors, batch.word_rows)
    scores = scores.masked_fill_(~candidate_pairs(batch.word_mask, 1), -torch.inf)[:, 1:]
    heads = _decode(scores, lengths)
    labels, confidences = _label(model, vectors, batch, scores, heads)
    names = model.config.types[0]
    parses = (
        Parse(its_heads[:length], [names[label] for label in its_labels[:length]], confidence)
        for its_heads, its_labels, confidence, length in zip(
            heads.tolist(), labels.tolist(), confidences.tolist(), lengths, strict=True
        )
    )
    return [next(parses) if sentence else None for sentence in encoded]


def _decode(scores: Tensor, lengths: list[int]) -> Tensor:
    """[sentences, words, 1 + words] to heads. Scores leave the device only where the greedy heads form no tree."""
    heads = scores.argmax(2)
    trees = heads.tolist()
    broken = [number for number, length in enumerate(lengths) if tree_fault(trees[number][:length])]
    if not broken:
        return heads
    for number, matrix in zip(broken, nn.functional.pad(scores[broken], (0, 0, 1, 0)).cpu().numpy(), strict=True):
        length = lengths[number]
        trees[number][:length] = best_tree(matrix[: length + 1, : length + 1])
    return torch.tensor(trees, device=scores.device)


def _label(
    model: DependencyModel, vectors: Tensor, batch: PackedBatch, scores: Tensor, heads: Tensor
) -> tuple[Tensor, Tensor]:
    """The best label for each word under its head, and each sentence's confidence."""
    word_rows, head_rows = batch.word_rows[:, 1:], batch.word_rows.gather(1, heads)
    types = model.scorers[0].types(vectors, word_rows.flatten(), head_rows.flatten()).unflatten(0, heads.shape)
    label_chances, labels = types.softmax(2).max(2)
    head_chances = scores.softmax(2).gather(2, heads[:, :, None]).squeeze(2)
    is_word = batch.word_mask[:, 1:]
    return labels, torch.where(is_word, head_chances * label_chances, 0).sum(1) / is_word.sum(1)
