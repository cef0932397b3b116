"""Trains a relation model's own entity head and pair head, with no labels but the parser's.

The entity head finds the corpus's entities and its other noun phrases. In place of a relation, the pair head names the
tree's path between two of them: its shape, and the words nearest to either end, which are scored against their
embeddings as in path prediction. That objective runs beside this one, and hides the words.
"""

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from depmask.errors import UserError
from depmask.modeling.packing import with_filler_rows
from depmask.pretrain.objectives.base import Objective, Sample, Vocabularies
from depmask.pretrain.objectives.extraction_targets import (
    COLUMNS,
    ExtractionBatch,
    ExtractionTargets,
    mentions_of,
    rewritten,
)
from depmask.pretrain.objectives.paths import NO_CLASS, WordClasses, commonest
from depmask.relations.model.heads.span_pair import SpanPairHead
from depmask.relations.model.pretrained_heads import PretrainedHeads, new_entity_head
from depmask.relations.train.settings import heads_folder
from depmask.syntax.mentions import WORD_PART
from depmask.syntax.noun_paths import shape_name
from depmask.syntax.spans import ENTITY_TYPES

if TYPE_CHECKING:
    from depmask.modeling.dependency_model import DependencyModel

logger = logging.getLogger(__name__)

_SHAPES = 300
_MENTION_WEIGHT = _WORD_WEIGHT = 2


class Extraction(Objective):
    """The two heads that `depmask finetune` starts from."""

    description = (
        "Extraction: an entity head found the corpus's entities and noun phrases, and a pair head named the paths "
        "between them. `depmask finetune` starts from those heads, which lie beside this folder."
    )
    kept = ("entity_head", "pair_head")
    is_gathered_whole = True

    def __init__(self, model: "DependencyModel") -> None:
        super().__init__()
        vocabularies, size = model.config.vocabularies, model.encoder.hidden_size
        self.targets = targets = ExtractionTargets(vocabularies, model.encoder.tokenizer, model.config.run["min_names"])
        self.word_classes = classes = WordClasses(model, targets.classes.word_ids)
        self._outputs = [len(vocabularies["pair_shapes"]), 2 * classes.size]
        self.entity_head = new_entity_head(vocabularies["entity_types"], size)
        self.pair_head = SpanPairHead(size, sum(self._outputs), 0.0, vocabularies["entity_types"])
        self.word_biases = nn.Parameter(torch.zeros(len(targets.classes.word_ids)))
        run = model.config.run
        if not run["random_init"] and (earlier := heads_folder(run["encoder"])):
            heads = PretrainedHeads(earlier, model.encoder)
            heads.go_on(self.entity_head, self.pair_head, vocabularies["pair_shapes"])
        elif model.encoder.has_heads and not run["random_init"]:
            logger.warning("%s: its pretrained heads are not beside it, so new ones start at random", run["encoder"])

    @classmethod
    def vocabularies(cls, sample: Sample) -> Vocabularies:
        if not sample.manifest.entity_counts:
            raise UserError(
                "this corpus has no entities, which --objective extraction learns from: it was parsed by an earlier "
                "release, with --no-entities or a model that finds none, or from CoNLL-U; parse its text again, or "
                "give --objective auto --min-names 0 to train the encoder alone, on paths"
            )
        min_names, labels = sample.run["min_names"], sorted({*sample.manifest.label_counts, WORD_PART})
        rows = rewritten(sample.read(COLUMNS), min_names)
        forest, _, pairs = mentions_of(rows, labels)
        if not len(pairs.shapes):
            raise UserError(f"a sample of this corpus has no two mentions in a sentence with --min-names {min_names}")
        if min_names:
            share = len(set(forest.sentence_of.tolist())) / len(rows)
            logger.info(
                "%.0f%% of the sentences have %d names or more; the rest are passed over", 100 * share, min_names
            )
        return {
            "path_labels": labels,
            "entity_types": list(ENTITY_TYPES),
            "pair_shapes": [shape_name(shape, labels) for shape in commonest(pairs.shapes, _SHAPES)],
        }

    def forward(self, vectors: Tensor, targets: ExtractionBatch, tally: bool) -> dict[str, Tensor]:
        spans = self.entity_head.score_spans(vectors, with_filler_rows(targets.cases)).flatten(1).T
        true_spans = with_filler_rows(targets.spans, NO_CLASS).T.flatten()
        shapes, ends = self.pair_head.score_pairs(vectors, targets.pairs).split(self._outputs, dim=1)
        true_shapes, true_words = targets.shapes, targets.words.with_filler()
        shapes = shapes.index_select(0, true_shapes.rows).float()
        ends = ends.unflatten(1, (2, -1)).flatten(0, 1).index_select(0, true_words.rows)
        words = F.linear(ends, self.word_classes.vectors(), self.word_biases).float().log_softmax(1)
        nearest, next_nearest = (_summed(words, classes) for classes in true_words.classes.unbind(1))
        sums = {
            "mention": _MENTION_WEIGHT * _summed(spans.log_softmax(1), true_spans),
            "pair_shape": _summed(shapes.log_softmax(1), true_shapes.classes),
            "pair_word": _WORD_WEIGHT * (nearest + next_nearest),
        }
        if tally:
            found = spans.argmax(1)
            is_found = (found > 0) & (true_spans != NO_CLASS)
            counts = {
                "mention.found": is_found,
                "mention.right": is_found & (found == true_spans),
                "pair_shape.right": shapes.argmax(1) == true_shapes.classes,
            }
            sums |= {name: each.sum().float() for name, each in counts.items()}
        return sums

    def scores(self, sums: Mapping[str, float], terms: Mapping[str, int]) -> dict[str, float]:
        return {
            "mention_f1": 200 * sums["mention.right"] / (sums["mention.found"] + terms["mention"]),
            "pair_shape_accuracy": 100 * sums["pair_shape.right"] / terms["pair_shape"],
        }


def _summed(log_chances: Tensor, classes: Tensor) -> Tensor:
    return F.nll_loss(log_chances, classes, ignore_index=NO_CLASS, reduction="sum")
