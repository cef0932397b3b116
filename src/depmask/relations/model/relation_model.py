"""A relation model: a source of word vectors under a head, and its folder."""

import itertools
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from depmask.errors import UserError, first_line
from depmask.modeling.dropout import use_quick_dropout
from depmask.modeling.encoder import ENCODER_FOLDER, WordEncoder
from depmask.modeling.vetting import require_no_links_out
from depmask.parsers.sharing import bundle
from depmask.relations.data.examples import Example, Mention
from depmask.relations.model.card import ModelCard, read_card
from depmask.relations.model.entity_head import EntityHead, Found
from depmask.relations.model.heads.tensors import top_odds
from depmask.relations.model.inputs import marker_words, runs_within_room, with_known_types, with_markers, within_room
from depmask.relations.model.location import ENTITIES_NAME, HEAD_NAME, MODEL_NAMES, PARSER_FOLDER
from depmask.relations.model.trees import TreeSource
from depmask.relations.model.vectors.encoder_vectors import EncoderVectors
from depmask.relations.model.vectors.static_vectors import StaticVectors

Words = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Prediction:
    """The label and the score are None for an example that cannot be scored."""

    label: str | None = None
    score: float | None = None
    """The chance that the label is right, in percent."""
    odds: float = 0.0
    """The label's log-odds, before calibration."""


@dataclass(frozen=True)
class Encoded:
    """The word vectors of some distinct sentences, which the entities and all their pairs share."""

    rows: dict[Words, int]
    vectors: Tensor

    def of(self, sentences: Iterable[Words]) -> Tensor:
        """[sentences, most words, size]"""
        rows = [self.rows[words] for words in sentences]
        if rows == list(range(len(rows))):
            return self.vectors[: len(rows)]
        return self.vectors.index_select(0, torch.tensor(rows, device=self.vectors.device))


class RelationModel(nn.Module):
    def __init__(
        self,
        card: ModelCard,
        vectors: EncoderVectors | StaticVectors,
        dtype: torch.dtype,
        head_dropout: float = 0.0,
        *,
        device: torch.device,
    ) -> None:
        super().__init__()
        self.card, self.vectors, self._dtype = card, vectors, dtype
        self.head = card.variant.build(vectors.size, len(card.labels), head_dropout, card.entity_types)
        self.entity_head = EntityHead(card.entities, vectors.size) if card.entities else None
        use_quick_dropout(self.head)
        self.to(device)

    @property
    def device(self) -> torch.device:
        return next(self.head.parameters()).device

    def head_parameters(self) -> list[nn.Parameter]:
        return [*self.head.parameters(), *(self.entity_head.parameters() if self.entity_head else [])]

    @classmethod
    @torch.random.fork_rng(devices=[])  # building the layers draws random numbers; keep the caller's state
    def load(cls, folder: Path, dtype: torch.dtype, device: torch.device, dropout: float | None = None) -> Self:
        """For predicting. In fp32, its weights are as they were saved, and may be trained with `dropout`."""
        own = [folder / name for name in MODEL_NAMES if name != PARSER_FOLDER]
        require_no_links_out(folder, [*own, *folder.glob(f"{PARSER_FOLDER}/**/*")])
        card = read_card(folder)
        vectors: EncoderVectors | StaticVectors
        try:
            if card.static_vectors:
                vectors = StaticVectors.load(folder)
            else:
                # Absolute, so that a missing folder is not looked for on Hugging Face.
                encoder = WordEncoder.load(str(folder.absolute() / ENCODER_FOLDER), dropout=dropout)
                vectors = EncoderVectors(encoder, frozen=card.frozen, dtype=dtype)
                vectors.cast_for_prediction()
            model = cls(card, vectors, dtype, device=torch.device("cpu"))
            model.head.load_state_dict(safetensors.torch.load_file(folder / HEAD_NAME))
            if model.entity_head:
                model.entity_head.load_state_dict(safetensors.torch.load_file(folder / ENTITIES_NAME))
        except (SafetensorError, OSError, ValueError, RuntimeError) as error:
            raise UserError(f"{folder}: damaged ({first_line(error)}); copy the model's folder again") from error
        return model.to(device).eval()  # only now, or a full GPU would be reported as a damaged folder

    def save(self, folder: Path) -> None:
        self.vectors.save(folder)
        (folder / HEAD_NAME).write_bytes(safetensors.torch.save(self.head.state_dict()))
        if self.entity_head:
            (folder / ENTITIES_NAME).write_bytes(safetensors.torch.save(self.entity_head.state_dict()))
        if self.card.variant.reads_trees:
            bundle(self.card.parser, self.card.parser_model, folder / PARSER_FOLDER)
        self.card.save(folder)

    def prepare(self, examples: Sequence[Example], trees: TreeSource | None) -> list[Example]:
        """The examples as `forward` takes them, or with the `fault` that keeps them from it."""
        fitted = [example if example.fault else self._fit(example) for example in examples]
        if trees:
            fitted = trees.add_trees(fitted)
        return [with_markers(example) if self.card.markers and not example.fault else example for example in fitted]

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self._dtype == torch.bfloat16)

    def encode(self, sentences: Iterable[Words]) -> Encoded:
        rows = {words: row for row, words in enumerate(dict.fromkeys(sentences))}
        with self.autocast():
            return Encoded(rows, self.vectors(list(rows)))

    def forward(self, examples: Sequence[Example], encoded: Encoded | None = None) -> tuple[Tensor, dict[str, Tensor]]:
        """Scores [examples, labels] and, in training, the head's own losses by name.

        `encoded` spares a pass of the encoder if it holds the sentence of every example.
        """
        sentences = [example.words for example in examples]
        if self.card.variant.shares_sentences:
            sentences = list(dict.fromkeys(sentences))
        with self.autocast():
            if encoded and all(words in encoded.rows for words in sentences):
                return self.head(encoded.of(sentences), examples)
            if self.card.variant.reads_only_mentions and isinstance(self.vectors, EncoderVectors):
                read = [[*range(each.e1.start, each.e1.end), *range(each.e2.start, each.e2.end)] for each in examples]
                return self.head(self.vectors(sentences, read), examples)
            return self.head(self.vectors(sentences), examples)

    @torch.no_grad()
    def predict(self, examples: Sequence[Example], encoded: Encoded | None = None) -> list[Prediction]:
        """For one batch of prepared examples, in evaluation mode."""
        usable = [example for example in examples if not example.fault]
        if not usable:
            return [Prediction()] * len(examples)
        odds, numbers = top_odds(self(usable, encoded)[0])
        predictions = map(self._prediction, numbers.tolist(), odds.tolist())
        return [Prediction() if example.fault else next(predictions) for example in examples]

    def runs_of(self, words: Words) -> list[tuple[int, Words]]:
        """The sentence, or the parts of one too long for the encoder, each after the number of its first word."""
        return [
            (start, words[start:end]) for start, end in runs_within_room(self.vectors.lengths(words), self.vectors.room)
        ]

    def entity_loss(self, runs: Sequence[tuple[Words, Collection[Mention]]], encoded: Encoded) -> Tensor:
        assert self.entity_head
        sentences, entities = zip(*runs, strict=True)
        with self.autocast():
            return self.entity_head.loss(encoded.of(sentences), sentences, entities)

    @torch.no_grad()
    def find_entities(self, encoded: Encoded) -> dict[Words, list[Found]]:
        assert self.entity_head
        with self.autocast():
            found = self.entity_head.find(encoded.vectors, list(encoded.rows))
        return dict(zip(encoded.rows, found, strict=True))

    def _prediction(self, number: int, odds: float) -> Prediction:
        label, curves = self.card.labels[number], self.card.calibration
        curve = curves.unrelated if label == self.card.negative_label else curves.related
        return Prediction(label, curve.percent(odds), odds)

    def _fit(self, example: Example) -> Example:
        example = with_known_types(example, self.card.entity_types)
        markers = list(itertools.chain(*marker_words(example))) if self.card.markers else []
        room = self.vectors.room - sum(self.vectors.lengths(markers))
        return within_room(example, self.vectors.lengths(example.words), room)
