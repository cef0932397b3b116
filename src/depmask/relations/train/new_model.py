"""The model that a run starts with: new heads on an encoder, or an earlier relation model with room for more."""

import dataclasses
import itertools
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import nn

from depmask import storage
from depmask.errors import UserError
from depmask.modeling.devices import compute_dtype, describe_device
from depmask.modeling.encoder import WordEncoder
from depmask.parsers.sharing import trusted_model
from depmask.relations.data.passages import Passage
from depmask.relations.data.words import count_cutting_words
from depmask.relations.model.card import CARD_NAME, EntityShape, ModelCard
from depmask.relations.model.entity_head import overlap
from depmask.relations.model.heads.span_pair import SpanPairHead
from depmask.relations.model.inputs import relates_only_names
from depmask.relations.model.location import PARSER_FOLDER
from depmask.relations.model.pretrained_heads import PretrainedHeads
from depmask.relations.model.relation_model import RelationModel
from depmask.relations.model.vectors.encoder_vectors import EncoderVectors
from depmask.relations.model.vectors.static_vectors import StaticVectors
from depmask.relations.train.dataset import Dataset
from depmask.relations.train.settings import DEFAULT_ENCODER, FinetuneSettings, pools_well

logger = logging.getLogger(__name__)

# Every span up to the widest is scored, so a few very long entities are not worth their cost.
_SHARE_OF_WIDTHS = 0.997
_WIDTHS = 8, 32
_RARELY = 0.01

Name = TypeVar("Name")


def new_model(settings: FinetuneSettings, dataset: Dataset, device: torch.device) -> RelationModel:
    """Return heads on the encoder or static vectors that `settings` names: the encoder's own, or random ones."""
    dtype = _dtype(settings, device)
    vectors: EncoderVectors | StaticVectors
    heads = None
    if settings.vectors:
        words = [word for examples in dataset.parts.values() for example in examples for word in example.words]
        words += [word for part in dataset.documents for passage in _passages(dataset, part) for word in passage.words]
        vectors = StaticVectors.read(settings.vectors, set(words))
        logger.info("%.1f%% of the words have a vector", 100 * sum(map(bool, map(vectors.row, words))) / len(words))
    else:
        name = settings.encoder or DEFAULT_ENCODER
        if storage.exists(storage.join(name, CARD_NAME)):
            logger.warning("%s is a relation model: only the encoder is taken; --from-model keeps it all", name)
        encoder = WordEncoder.load(name, random_init=settings.random_init, dropout=settings.dropout)
        if folder := settings.heads_folder:
            heads = PretrainedHeads(folder, encoder)
        elif encoder.has_heads and settings.pretrained_heads and not settings.random_init:
            raise UserError(
                f"{name}: its pretrained heads are not beside it; give the whole output of `depmask pretrain`, with "
                "heads.json and heads.safetensors, or take the encoder alone with --no-pretrained-heads"
            )
        vectors = EncoderVectors(encoder, frozen=settings.frozen, dtype=dtype)
    card = _card(settings, dataset)
    card.language = vectors.encoder.language if isinstance(vectors, EncoderVectors) else None
    model = RelationModel(card, vectors, dtype, settings.head_dropout, device=torch.device("cpu"))
    if heads and (model.entity_head or isinstance(model.head, SpanPairHead)):
        examples = (example for example in dataset.parts["train"] if not example.fault)
        card.from_heads = isinstance(model.head, SpanPairHead)
        heads.start(model, ((example.words, span) for example in examples for span in (example.e1, example.e2)))
    return model.to(device)


def continued_model(
    folder: Path, settings: FinetuneSettings, dataset: Dataset, device: torch.device
) -> tuple[RelationModel, FinetuneSettings]:
    """Load the model in `folder`, and add the dataset's new labels and types after its own.

    Returns:
        The model, and the settings with the head and parser that it decides.
    """
    earlier = RelationModel.load(folder, torch.float32, torch.device("cpu"), dropout=settings.dropout)
    old = earlier.card
    if settings.head not in ("auto", old.head) or settings.mentions not in ("auto", _mentions(old)):
        raise UserError(f"{folder} has the {old.head} head and {_mentions(old)} mentions; drop --head and --mentions")
    frozen = old.static_vectors or (old.frozen if settings.freeze_encoder is None else settings.freeze_encoder)
    settings = dataclasses.replace(settings, head=old.head, freeze_encoder=frozen)
    if old.variant.reads_trees and not settings.parser_model:
        trusted = trusted_model(old.parser, old.parser_model, folder / PARSER_FOLDER)
        settings = dataclasses.replace(settings, parser=old.parser, parser_model=trusted)
    new = _card(settings, dataset)
    kept = {name: getattr(old, name) for name in ("variant", "markers", "static_vectors", "language", "from_heads")}
    card = new.model_copy(update=kept)
    card.entity_types = _joined(old.entity_types, new.entity_types)
    card.type_pairs = _joined(old.type_pairs, new.type_pairs)
    card.e1_comes_first = old.e1_comes_first and new.e1_comes_first
    card.relates_names = old.relates_names and new.relates_names
    card.entities = _joined_shape(old, new)
    dtype, vectors = _dtype(settings, device), earlier.vectors
    if isinstance(vectors, EncoderVectors):
        vectors = EncoderVectors(vectors.encoder, frozen=frozen, dtype=dtype)
    model = RelationModel(card, vectors, dtype, settings.head_dropout, device=device)
    _copy_weights(earlier.head, model.head)
    if earlier.entity_head and model.entity_head:
        _copy_weights(earlier.entity_head, model.entity_head)
    if added := card.labels[len(old.labels) :]:
        logger.info("adding the labels %s", ", ".join(added))
    if unseen := sorted(set(old.labels) - {example.label for example in dataset.parts["train"]}):
        logger.warning("%s has no example of %s, so the model will unlearn that", settings.train, ", ".join(unseen))
    return model, settings


def _dtype(settings: FinetuneSettings, device: torch.device) -> torch.dtype:
    dtype = compute_dtype(settings.precision, device)
    logger.info("training on %s, in %s", describe_device(device), str(dtype).removeprefix("torch."))
    return dtype


def _mentions(card: ModelCard) -> str:
    return "markers" if card.markers else "pooled"


def _joined(old: Iterable[Name], new: Iterable[Name]) -> list[Name]:
    return list(dict.fromkeys([*old, *new]))


def _joined_shape(old: ModelCard, new: ModelCard) -> EntityShape | None:
    if old.entities and new.entities:
        types, widest = _joined(old.entities.types, new.entities.types), max(old.entities.widest, new.entities.widest)
        return EntityShape(types=types, widest=widest, nested=old.entities.nested or new.entities.nested)
    if old.entities and not new.frozen:
        logger.warning("the new model will not find entities: to keep that, give it annotated documents to learn from")
        return None
    return old.entities or new.entities


@torch.no_grad()
def _copy_weights(source: nn.Module, target: nn.Module) -> None:
    """Copy all weights. A tensor with a row for each label or type may have grown at its end."""
    grown = target.state_dict()
    for name, tensor in source.state_dict().items():
        grown[name][tuple(map(slice, tensor.shape))] = tensor


def _passages(dataset: Dataset, part: str) -> list[Passage]:
    return [passage for document in dataset.documents.get(part, []) for passage, _ in document.sentences]


def _card(settings: FinetuneSettings, dataset: Dataset) -> ModelCard:
    examples = [example for example in dataset.parts["train"] if not example.fault]
    mentions = [mention for example in examples for mention in (example.e1, example.e2, *example.mentions)]
    mentions += [span for passage in _passages(dataset, "train") for span in passage.entities]
    parser_model = settings.parser_model
    if parser_model and Path(parser_model).exists():
        parser_model = str(Path(parser_model).absolute())
    pools, has_documents = pools_well(settings.encoder or DEFAULT_ENCODER), "train" in dataset.documents
    markers = settings.uses_markers(has_documents=has_documents, has_types=dataset.has_types, pools_well=pools)
    return ModelCard(
        head=settings.head,
        variant=settings.variant,
        markers=markers,
        static_vectors=bool(settings.vectors),
        frozen=settings.frozen,
        labels=dataset.labels,
        negative_label=dataset.metric.negative_label,
        entity_types=sorted({mention.type for mention in mentions if mention.type}),
        type_pairs=sorted({(example.e1.type, example.e2.type) for example in examples}, key=str),
        e1_comes_first=all(example.e1.start <= example.e2.start for example in examples),
        relates_names=relates_only_names(examples, dataset.metric.negative_label),
        **dataclasses.asdict(dataset.shapes),
        parser=settings.parser,
        parser_model=parser_model,
        entities=_entity_shape(_passages(dataset, "train"), settings.train) if settings.find_entities else None,
    )


def _entity_shape(passages: list[Passage], source: str) -> EntityShape | None:
    spans = [span for passage in passages for span in passage.entities.values()]
    if not spans:
        return None
    if cut := sum(map(_entities_that_cut_words, passages)):
        message = "%s: %d of %d entities begin or end inside a word, where the model will not find one"
        logger.warning(message, source, cut, len(spans))
    widest = np.quantile([span.end - span.start for span in spans], _SHARE_OF_WIDTHS, method="higher").clip(*_WIDTHS)
    nested = sum(overlap(*pair) for each in passages for pair in itertools.combinations(each.entities.values(), 2))
    types = sorted({span.type for span in spans}, key=lambda name: name or "")
    return EntityShape(types=types, widest=int(widest), nested=nested > _RARELY * len(spans))


def _entities_that_cut_words(passage: Passage) -> int:
    return count_cutting_words(passage.text, (entity.counted_from(passage.start) for entity in passage.entities))
