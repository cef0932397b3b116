"""Using a trained model from Python."""

import functools
import itertools
import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, Self

from depmask.errors import UserError
from depmask.finetune.data.examples import BadRecord, Example, Record, attempt
from depmask.finetune.data.native import example_from_mapping
from depmask.finetune.model import PARSER_FOLDER, RelationModel
from depmask.finetune.plain_text import PairFinder
from depmask.finetune.settings import DEFAULT_NER_MODEL, PREDICTION_BATCH
from depmask.finetune.trees import TreeSource
from depmask.modeling.devices import compute_dtype, default_device

logger = logging.getLogger(__name__)

Row = dict[str, Any]
Candidate = tuple[Record, Row]
"""A pair to score, and the keys to print beside its label."""


class RelationExtractor:
    """A model that `depmask finetune` left. `load`, `labels`, `predict` and `extract` are its public interface."""

    def __init__(self, model: RelationModel, trees: TreeSource | None, ner_model: str, batch_size: int) -> None:
        self._model, self._trees, self._ner_model, self._batch_size = model, trees, ner_model, batch_size
        self._has_warned_of_types = False

    @classmethod
    def load(
        cls,
        folder: str | os.PathLike[str],
        *,
        precision: Literal["auto", "fp32", "bf16"] = "auto",
        batch_size: int = PREDICTION_BATCH,
        ner_model: str = DEFAULT_NER_MODEL,
        parser_model: str | None = None,
    ) -> Self:
        """Load it onto the GPU if there is one. The parser and `ner_model` are loaded only when they are needed."""
        if precision not in ("auto", "fp32", "bf16") or batch_size < 1:
            raise UserError("give a precision of auto, fp32 or bf16, and a batch_size of 1 or more")
        model = RelationModel.load(Path(folder), compute_dtype(precision, default_device()))
        card, bundled = model.card, Path(folder, PARSER_FOLDER).absolute()
        parser_model = parser_model or (str(bundled) if bundled.is_dir() else card.parser_model)
        trees = TreeSource(card.parser, parser_model) if card.variant.reads_trees else None
        return cls(model, trees, ner_model, batch_size)

    @property
    def labels(self) -> list[str]:
        return list(self._model.card.labels)

    def predict(self, examples: Iterable[str | Mapping[str, Any]] | str | Mapping[str, Any]) -> list[Row]:
        """`id`, `label` and `score` (in percent) for each example, in order.

        An example is a sentence with `<e1>` and `<e2>` markers, or a dictionary in the native JSON Lines form.
        A malformed one raises `UserError`; one that cannot be scored gets the label None and an `error`.
        """
        records = []
        for number, example in enumerate([examples] if isinstance(examples, str | Mapping) else examples, 1):
            mapping = {"text": example} if isinstance(example, str) else example
            record = attempt(example_from_mapping, mapping, id=str(number), place=f"example {number}")
            if isinstance(record, BadRecord):
                raise UserError(f"{record.place}: {record.fault}")
            records.append(record)
        return list(self.score((record, {}) for record in records))

    def extract(self, text: str, *, all_pairs: bool = False) -> list[Row]:
        """The relations between named entities in `text`, with character spans. A line break ends a sentence.

        With `all_pairs`, the pairs that get the negative label are kept too.
        """
        return list(self.relations(self.candidates(text, "1", "text"), all_pairs))

    def candidates(self, text: str, id: str, place: str) -> Iterator[Candidate]:
        for line in re.finditer(r"[^\r\n]+", text):
            yield from self._pair_finder.pairs(line[0], line.start(), id, place)

    def relations(self, candidates: Iterable[Candidate], all_pairs: bool) -> Iterator[Row]:
        negative = self._model.card.negative_label
        return (row for row in self.score(candidates) if all_pairs or "error" in row or row["label"] != negative)

    def score(self, candidates: Iterable[Candidate]) -> Iterator[Row]:
        """A row for each candidate, holding one batch at a time."""
        remaining = iter(candidates)
        while batch := list(itertools.islice(remaining, self._batch_size)):
            examples = [
                record if isinstance(record, Example) else Example(id=record.id, place=record.place, fault=record.fault)
                for record, _ in batch
            ]
            examples = self._model.prepare(examples, self._trees)
            self._check_types(examples)
            for example, prediction, (_, extra) in zip(examples, self._model.predict(examples), batch, strict=True):
                score = prediction.score and round(prediction.score, 2)
                row = {"id": example.id, "label": prediction.label, "score": score, **extra}
                if example.fault:
                    row["error"] = f"{example.place}: {example.fault}"
                elif example.cropped:
                    row["cropped"] = True
                yield row

    @functools.cached_property
    def _pair_finder(self) -> PairFinder:
        return PairFinder(self._ner_model, self._model.card)

    def _check_types(self, examples: list[Example]) -> None:
        card = self._model.card
        if self._has_warned_of_types or any(None in pair for pair in card.type_pairs):
            return
        if untyped := [each for each in examples if not each.fault and None in (each.e1.type, each.e2.type)]:
            message = "%s: the model was trained with entity types, and does worse without; give e1 and e2 one of %s"
            logger.warning(message, untyped[0].place, ", ".join(card.entity_types))
            self._has_warned_of_types = True
