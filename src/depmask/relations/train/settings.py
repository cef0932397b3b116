"""The settings of `depmask finetune`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import platformdirs

from depmask import storage
from depmask.errors import UserError
from depmask.relations.data.formats import FORMATS
from depmask.relations.model.heads.variants import HEADS, Variant, variant_of
from depmask.relations.settings import METRIC_HELP, NEGATIVE_HELP, MetricChoice
from depmask.runs import settings as checks
from depmask.runs.settings import DEVICE_HELP, PRECISION_HELP, REQUIRED, DeviceChoice, Role, flag, setting

if TYPE_CHECKING:
    from depmask.modeling.dependency_model import HeadsConfig

CHECKPOINT_PREFIX = "relation-checkpoint-"
DEFAULT_ENCODER = "google-bert/bert-base-cased"
BASE_RATE = 5e-5
"""The learning rate for an encoder of BERT-base's size."""

_CEON_PARTS = {"sentence_context": "context", "syntax_consistency": "consistency", "path_similarity": "path"}


@dataclass(frozen=True, kw_only=True)
class FinetuneSettings:
    """Train a relation extractor, keep its best epoch on dev, and score it. Run the same command again to resume."""

    train: str = setting(REQUIRED, "the training examples, or annotated documents", Role.FILE)
    dev: str | None = setting(None, "the examples that choose the epoch; by default, a part of --train", Role.FILE)
    test: str | None = setting(None, "the examples to score at the end; without labels, only to predict", Role.FILE)
    output: str = setting(REQUIRED, "the model's folder; a model there is replaced only on success", Role.INCIDENTAL)
    format: str = setting("auto", f"the data's format: auto, {', '.join(FORMATS)}", section="data")
    relations: str | None = setting(
        None, "a relations.yaml with each relation's types and symmetry; by default the labels show them", Role.FILE
    )
    dev_fraction: float = setting(0.1, "the part of --train held out when there is no --dev")
    test_fraction: float = setting(0.0, "the part of --train held out when there is no --test")
    train_examples: int | None = setting(None, "train on only this many examples or documents, which --seed draws")
    split_seed: int = setting(0, "chooses the held-out parts, which --seed leaves alone")
    ace_split: str | None = setting(None, "a folder of ACE 2005 document lists; --train is then the whole corpus")
    metric: MetricChoice = setting("auto", METRIC_HELP)
    negative_label: str | None = setting(None, NEGATIVE_HELP)
    allow_unknown_labels: bool = setting(False, "count dev and test labels that training lacks as wrong, and go on")

    from_model: str | None = setting(
        None, "a relation model to go on from, with its heads and labels", Role.FILE, section="model"
    )
    encoder: str | None = setting(
        None,
        f"a Hugging Face name, a model's folder or a `depmask pretrain` output; by default {DEFAULT_ENCODER}",
        Role.FILE,
    )
    random_init: bool = setting(False, "take the encoder's shape and tokenizer, with random weights")
    freeze_encoder: bool | None = setting(None, "train only the head; by default true for CEON-LSTM")
    vectors: str | None = setting(None, "in place of an encoder: a word2vec or GloVe file, or a spaCy model", Role.FILE)
    head: str = setting(
        "auto",
        f"{', '.join(HEADS)}; auto is biaffine, but span-pair for documents unless --mentions is set, "
        "and for an encoder with pretrained heads unless it is markers",
        first_default="biaffine",
    )
    pretrained_heads: bool = setting(True, "start from the encoder's own heads, if it was pretrained on extraction")
    find_entities: bool = setting(True, "learn to find the entities too, if --train is annotated documents")
    mentions: Literal["auto", "markers", "pooled"] = setting(
        "auto", "auto is markers for marked pairs, but pooled if the encoder is frozen, random or pretrained on paths"
    )
    graph_layers: int = setting(2, "the layers of the gcn and gat heads")
    sentence_context: bool = setting(True, "CEON-LSTM's sentence context for the gates (SCG)")
    syntax_consistency: bool = setting(True, "CEON-LSTM's loss between model and syntax importance (SMC)")
    path_similarity: bool = setting(True, "CEON-LSTM's loss between sentence and path vectors (SDPS)")
    consistency_weight: float = setting(1.0, "the weight of the SMC loss")
    path_weight: float = setting(1.0, "the weight of the SDPS loss")
    parser: str = setting("spacy", "makes the trees that a head needs and the data lacks; any of `depmask parse`'s")
    parser_model: str | None = setting(None, "that parser's model, by name or folder", Role.FILE)
    cache_dir: str | None = setting(None, "where parsed trees are kept; by default the user's cache", Role.INCIDENTAL)

    epochs: int | None = setting(
        None,
        "by default 5; 20 on frozen vectors; up to 30 to reach 300 steps, or for documents 2,000 (200 from "
        "pretrained heads)",
        section="training",
    )
    keep_epoch: Literal["best", "last"] = setting("best", "the best on dev; or the last, if dev is too small to tell")
    batch_size: int = setting(32, "examples a step; of documents, a quarter as many sentences with all their pairs")
    learning_rate: float | None = setting(
        None,
        "by default 5e-5, but 2e-4 for an encoder narrower than 512; 4e-4 with --random-init; 1e-3 on frozen vectors",
    )
    head_learning_rate: float | None = setting(None, "by default 5e-4; --learning-rate if higher, or if frozen")
    layer_decay: float = setting(1.0, "each layer of the encoder learns at this part of the rate of the one above")
    warmup: float = setting(0.1, "the part of all steps in which the rate rises; it then falls to 0")
    weight_decay: float = setting(0.01, "AdamW's, on matrices only")
    dropout: float | None = setting(None, "the encoder's; by default its own")
    head_dropout: float = setting(0.33, "the head's")
    device: DeviceChoice = setting("auto", DEVICE_HELP, Role.INCIDENTAL)
    precision: Literal["auto", "fp32", "bf16"] = setting("auto", PRECISION_HELP)
    seed: int = setting(0, "for new weights, the order of examples and dropout")
    checkpoint_minutes: float = setting(15.0, "minutes between the checkpoints that a rerun resumes", Role.INCIDENTAL)

    def __post_init__(self) -> None:
        checks.require_choice(self, "head", ["auto", *HEADS])
        checks.require_choice(self, "format", ["auto", *FORMATS])
        checks.require_at_least(1, self, "epochs", "batch_size", "graph_layers", "train_examples")
        checks.require_at_least(0, self, "learning_rate", "head_learning_rate", "weight_decay", "seed", "split_seed")
        checks.require_at_least(0, self, "consistency_weight", "path_weight", "checkpoint_minutes")
        checks.require_fraction(self, "dev_fraction", "test_fraction", "warmup", "dropout", "head_dropout")
        if not 0 < self.layer_decay <= 1:
            raise UserError(f"--layer-decay is {self.layer_decay}; give a number above 0 and up to 1, such as 0.8")
        if self.from_model and (self.encoder or self.vectors or self.random_init):
            raise UserError("--from-model brings its own encoder; drop --encoder, --vectors and --random-init")
        if self.vectors and (self.encoder or self.random_init or self.freeze_encoder is False):
            raise UserError("--vectors replaces the encoder; drop --encoder, --random-init and --freeze-encoder")
        # Building the variant imports torch, which takes seconds, so these ask for it last.
        if self.mentions == "markers" and (self.vectors or self.variant.reads_types):
            raise UserError("--mentions markers needs an encoder, and the biaffine, gcn or gat head; use pooled")
        for part, field in _CEON_PARTS.items():
            if not getattr(self, part) and not hasattr(self.variant, field):
                raise UserError(f"{flag('no_' + part)} removes a part of CEON-LSTM; give --head ceon-lstm, or drop it")
        if not self.path_similarity and variant_of(HEADS[self.head]).reads_trees:
            raise UserError(f"--head {self.head} has no path similarity to remove; drop --no-path-similarity")
        if self.ace_split and (self.dev or self.test or self.test_fraction):
            raise UserError("--ace-split chooses dev and test; drop --dev, --test and --test-fraction")

    @property
    def variant(self) -> Variant:
        """The head's entry in `HEADS`, changed by the flags that apply to its family."""
        variant = variant_of(HEADS[self.head_for(has_documents=False)])
        flags = {field: "none" for part, field in _CEON_PARTS.items() if not getattr(self, part)}
        choices = {"graph_layers": self.graph_layers, **flags}
        return variant.model_copy(update={field: value for field, value in choices.items() if hasattr(variant, field)})

    @property
    def frozen(self) -> bool:
        """Whether only the head is trained."""
        if self.freeze_encoder is None:
            return bool(self.vectors) or self.variant.frozen_by_default
        return self.freeze_encoder

    @property
    def cache(self) -> Path:
        return Path(self.cache_dir or platformdirs.user_cache_dir("depmask"))

    @property
    def heads_folder(self) -> str | None:
        """The pretraining output whose entity and pair heads the run starts from, if any."""
        return heads_folder(self.encoder) if self.encoder and self.pretrained_heads and not self.random_init else None

    def rate_for(self, width: int) -> float:
        """Return `learning_rate`, or the default for word vectors of this size."""
        if self.learning_rate is not None:
            return self.learning_rate
        return 1e-3 if self.frozen else 4e-4 if self.random_init else 2e-4 if width < 512 else BASE_RATE

    def head_for(self, has_documents: bool) -> str:
        """Return `head`, or the default. Biaffine is blind to types, unless markers cost a pass for each pair."""
        if self.head != "auto":
            return self.head
        if self.mentions != "markers" and self.heads_folder:
            return "span-pair"
        return "span-pair" if has_documents and self.mentions == "auto" else "biaffine"

    def uses_markers(self, *, has_documents: bool, has_types: bool, pools_well: bool) -> bool:
        """Return whether mentions get markers, which are the default wherever they have measured better.

        Args:
            has_documents: Whether it trains on documents, where markers cost a pass of the encoder for each pair.
            has_types: Whether mentions have types, which only markers show to the biaffine and graph heads.
            pools_well: Whether the encoder was pretrained on paths or from random weights, and gains nothing by them.
        """
        if self.mentions != "auto":
            return self.mentions == "markers"
        can_read_them = not (self.frozen or self.variant.reads_types or has_documents)
        return can_read_them and (has_types or not (pools_well or self.random_init))


def pools_well(encoder: str) -> bool:
    """Return whether `depmask pretrain` made this encoder, on paths or from random weights."""
    config = _heads_config(encoder)
    return config is not None and ("path_labels" in config.vocabularies or bool(config.run.get("random_init")))


def heads_folder(encoder: str) -> str | None:
    """Return the pretraining output that this encoder is or lies in, if that has an entity head and a pair head."""
    config = _heads_config(encoder)
    return _output_of(encoder) if config and config.has_extraction_heads else None


def _output_of(encoder: str) -> str:
    name = Path(encoder).resolve().as_posix() if Path(encoder).is_dir() else encoder.rstrip("/")
    is_inside = name.rpartition("/")[2] == "encoder" and not storage.exists(storage.join(name, "heads.json"))
    return (name.removesuffix("encoder") or ".") if is_inside else name


def _heads_config(encoder: str) -> "HeadsConfig | None":
    if not storage.exists(storage.join(_output_of(encoder), "heads.json")):
        return None
    from depmask.modeling.dependency_model import read_heads_config  # it imports torch

    return read_heads_config(_output_of(encoder))
