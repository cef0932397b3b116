"""An encoder with its dependency heads, their folder, and parsing with the first-order head."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, cast

import torch
from pydantic import BaseModel
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn

from depmask import storage
from depmask.errors import UserError, first_line
from depmask.modeling.dependency_heads import HEAD_CLASSES, DependencyHead, candidate_pairs
from depmask.modeling.encoder import ENCODER_FOLDER, WordEncoder
from depmask.modeling.packing import PackedBatch, pack, with_filler_rows
from depmask.modeling.precision import float_type, quantize_if_wanted
from depmask.runs.formats import HEADS
from depmask.runs.settings import PredictionPrecision
from depmask.shards.manifest import ParserInfo
from depmask.syntax.decoding import best_tree
from depmask.syntax.trees import tree_fault

OWN_ENCODER = "encoder."
HEADS_CONFIG = "heads.json"
HEADS_WEIGHTS = "heads.safetensors"


class HeadsConfig(BaseModel):
    """The content of `heads.json`: what the heads are, and the run that trained them."""

    format_version: int = HEADS.version
    types: list[list[str]]
    """Each order's type names, order 1 first. None if the run trained no dependency heads."""
    scorer: Literal["bilinear", "biaffine"]
    connection_loss: Literal["softmax", "sigmoid"]
    teacher: ParserInfo
    step: int = 0
    run: dict[str, Any] = {}
    """The settings and the corpus of the run that trained the heads."""
    vocabularies: dict[str, list[str]] = {}
    """The classes of the other objectives."""

    @property
    def has_extraction_heads(self) -> bool:
        return "pair_shapes" in self.vocabularies


class DependencyModel(nn.Module):
    """An encoder with a dependency head for each order."""

    def __init__(self, encoder: WordEncoder, config: HeadsConfig) -> None:
        super().__init__()
        self.encoder = encoder
        self.config = config
        head = HEAD_CLASSES[config.scorer]
        self.heads = nn.ModuleList(head(encoder.hidden_size, len(names)) for names in config.types)

    @property
    def dependency_heads(self) -> list[DependencyHead]:
        """`heads`, order 1 first, under their own type."""
        return cast(list[DependencyHead], list(self.heads))

    @classmethod
    def load(cls, folder: str) -> Self:
        """Load a `depmask pretrain` output, or one of its exports, ready to predict."""
        model = cls(config=read_parser_config(folder), encoder=WordEncoder.load(folder))
        url = storage.join(folder, HEADS_WEIGHTS)
        try:
            weights = load(storage.read_bytes(url))
            model.heads.load_state_dict(
                {name: each for name, each in weights.items() if not name.startswith(OWN_ENCODER)}
            )
            if own_encoder := weights_under(OWN_ENCODER, weights):
                model.encoder.model.load_state_dict(own_encoder)
        except (SafetensorError, RuntimeError) as error:
            raise UserError(f"{url}: damaged, or from another encoder: {first_line(error)}") from error
        return model.eval()

    def kept_heads(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """Return those of this module's weights that `heads.safetensors` keeps, by their names there."""
        return weights_under("heads.", weights)

    def save(
        self, folder: Path, weights: dict[str, Tensor], step: int, published: dict[str, Tensor] | None = None
    ) -> None:
        """Write the encoder folder and the heads.

        Args:
            folder: where to write.
            weights: this module's, whole; under ZeRO-3 its own parameters are empty.
            step: how many steps it was trained for.
            published: weights for the encoder's folder, if they differ. Dependency heads keep those that they fit.
        """
        trained, heads = weights_under("encoder.model.", weights), self.kept_heads(weights)
        encoder = weights_under("encoder.model.", published or weights)
        self.encoder.save(folder / ENCODER_FOLDER, encoder, has_heads=self.config.has_extraction_heads)
        if published and self.dependency_heads:
            heads |= {OWN_ENCODER + name: each.contiguous() for name, each in trained.items()}
        (folder / HEADS_WEIGHTS).write_bytes(save(heads))
        config = self.config.model_copy(update={"step": step, "format_version": HEADS.version})
        (folder / HEADS_CONFIG).write_text(config.model_dump_json(indent=1), encoding="utf-8")


def weights_under(prefix: str, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return the weights whose names begin with `prefix`, without it."""
    return {name.removeprefix(prefix): value for name, value in weights.items() if name.startswith(prefix)}


def read_parser_config(folder: str) -> HeadsConfig:
    """Read the `heads.json` of a pretraining output, and refuse one that has no dependency heads."""
    config = read_heads_config(folder)
    if not config.types:
        raise UserError(
            f"{folder}: has no dependency heads to parse with; pretrain with --objective dependencies or both"
        )
    return config


def read_heads_config(folder: str) -> HeadsConfig:
    """Read the `heads.json` of a pretraining output."""
    url = storage.join(folder, HEADS_CONFIG)
    if not storage.exists(url):
        raise UserError(f"{folder}: no {HEADS_CONFIG} here; give the output folder of a finished `depmask pretrain`")
    return HEADS.read(url, HeadsConfig)


class Parse(NamedTuple):
    """A sentence's predicted tree."""

    heads: list[int]
    deprels: list[str]
    confidence: float
    """The share of the words, from 0 to 1, that the model expects to have the right head and label."""


def load_for_parsing(folder: str, device: torch.device, precision: PredictionPrecision = "auto") -> DependencyModel:
    """Load a pretrained encoder with its first-order head as a parser.

    Args:
        folder: a `depmask pretrain` output.
        device: where to run.
        precision: as `--precision`.

    Returns:
        The model, ready for `parse_batch`.
    """
    dtype = float_type(precision, device)
    model = DependencyModel.load(folder).to(device)
    for parameter in model.parameters():  # not buffers: rotary frequencies need fp32
        parameter.data = parameter.data.to(dtype)
    quantize_if_wanted(model.encoder, precision, device)
    return model


@torch.inference_mode()
def parse_batch(model: DependencyModel, sentences: Sequence[Sequence[str]]) -> list[Parse | None]:
    """Parse sentences.

    Args:
        model: from `load_for_parsing`.
        sentences: each one's words.

    Returns:
        A tree for each, or None where it has more words than the encoder takes.
    """
    tokenizer = model.encoder.tokenizer
    fitting = [words for words in sentences if len(words) <= tokenizer.room]
    if not fitting:
        return [None] * len(sentences)
    batch = pack(tokenizer.encode(fitting)).to(next(model.heads.parameters()).device)
    lengths = list(map(len, fitting))
    vectors = with_filler_rows(model.encoder(batch))
    scores = model.dependency_heads[0].connections(vectors, batch.word_rows)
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
    return [next(parses) if len(words) <= tokenizer.room else None for words in sentences]


def _decode(scores: Tensor, lengths: list[int]) -> Tensor:
    """Choose heads from [sentences, words, 1 + words]. Scores leave the device only where the best form no tree."""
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
    """Return the best label for each word under its head, and each sentence's confidence."""
    word_rows, head_rows = batch.word_rows[:, 1:], batch.word_rows.gather(1, heads)
    types = model.dependency_heads[0].types(vectors, word_rows.flatten(), head_rows.flatten()).unflatten(0, heads.shape)
    label_chances, labels = types.softmax(2).max(2)
    head_chances = scores.softmax(2).gather(2, heads[:, :, None]).squeeze(2)
    is_word = batch.word_mask[:, 1:]
    return labels, torch.where(is_word, head_chances * label_chances, 0).sum(1) / is_word.sum(1)
