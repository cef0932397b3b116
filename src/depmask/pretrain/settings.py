"""The settings of a pretraining run."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from depmask.errors import UserError
from depmask.pretrain.objectives import OBJECTIVES
from depmask.runs.settings import (
    DEVICE_HELP,
    PRECISION_HELP,
    REQUIRED,
    DeviceChoice,
    PredictionPrecision,
    Role,
    require_at_least,
    require_choice,
    require_fraction,
    setting,
)

HELD_OUT_SENTENCES = 2000
_COMBINED = {"both": ["dependencies", "paths"], "extraction": ["paths", "extraction"]}
_DEPENDENCY_DEFAULTS = {"max_order": 2, "scorer": "bilinear", "connection_loss": "softmax"}
# A recipe adapts weights that are worth keeping. It is for extraction, and for the paths that `auto` falls back on.
_RECIPES = {
    objective: {"freeze_embeddings": True, "average_with_start": share, "dropout": 0.0, "head_learning_rate": 2e-3}
    for objective, share in [("extraction", 0.3), ("paths", 0.4)]
}
_NO_RECIPE = {"freeze_embeddings": False, "average_with_start": 0.0, "learning_rate": 5e-5, "head_learning_rate": 1e-3}


@dataclass(frozen=True, kw_only=True)
class PretrainSettings:
    """Train an encoder on a corpus's dependency trees. Run the same command again to resume."""

    shards: str = setting(
        REQUIRED, "the corpus that `depmask parse` wrote: a folder, or a gs:// or s3:// URL", Role.FILE
    )
    output: str = setting(REQUIRED, "the folder or URL for the encoder, checkpoints and metrics", Role.INCIDENTAL)

    encoder: str = setting(
        "google-bert/bert-base-cased",
        "a model's name on Hugging Face, or its folder",
        Role.FILE,
        section="model and objective",
    )
    random_init: bool = setting(False, "take only the encoder's shape and tokenizer, with random weights")
    objective: str = setting(
        "auto",
        f"{', '.join(OBJECTIVES)} or both. auto is extraction, or paths without entities; or both with --random-init; "
        "or dependencies, the paper's, if one of its settings is given or the trees' labels do not tell nouns",
        first_default="dependencies",
    )
    hide_words: float = setting(
        0.1, "for paths and extraction, the share of words to hide and name; 3 times that of a path's", Role.RESUMABLE
    )
    min_names: int = setting(0, "for extraction, pass over the sentences with fewer names, at next to no cost")
    freeze_embeddings: bool | None = setting(
        None, "leave the subword embeddings as they are; unset: on for extraction and auto's paths", first_default=False
    )
    average_with_start: float | None = setting(
        None,
        "the starting weights' share in the exported encoder; unset: 0.3 for extraction, 0.4 for auto's paths",
        Role.RESUMABLE,
        first_default=0.0,
    )
    max_order: Literal[1, 2, 3] | None = setting(
        None, "for dependencies, train the orders from 1 up to this one; unset: 2", first_default=2
    )
    scorer: Literal["bilinear", "biaffine"] | None = setting(
        None, "for dependencies, the paper's equations (unset), or MLPs and a biaffine form", first_default="bilinear"
    )
    connection_loss: Literal["softmax", "sigmoid"] | None = setting(
        None, "for dependencies, order 1's (unset: softmax); orders 2 and 3 use a sigmoid", first_default="softmax"
    )
    dropout: float | None = setting(
        None, "all the encoder's dropout rates; unset: 0 for extraction and auto's paths, else its own", Role.RESUMABLE
    )

    steps: int | None = setting(
        None, "optimizer steps; by default one pass over the corpus", Role.RESUMABLE, section="schedule"
    )
    batch_size: int = setting(32, "sentences a step, over all ranks")
    accumulation_steps: int = setting(1, "micro-batches into which each rank cuts its share of a step", Role.INCIDENTAL)
    learning_rate: float | None = setting(
        None,
        "the encoder's peak rate; unset: 5e-5, but for extraction and auto's paths 3e-4 if the encoder is narrower "
        "than 512, and 1e-4 if narrower than 1024",
        Role.RESUMABLE,
        first_default=5e-5,
    )
    head_learning_rate: float | None = setting(
        None,
        "the heads' peak rate; unset: 2e-3 for extraction and auto's paths, else 1e-3",
        Role.RESUMABLE,
        first_default=1e-3,
    )
    warmup: float = setting(0.1, "the share of the steps over which the learning rate rises", Role.RESUMABLE)
    decay: Literal["linear", "cosine", "none"] = setting(
        "linear", "how the learning rate then falls to zero", Role.RESUMABLE
    )
    weight_decay: float = setting(0.01, "AdamW's decay, on matrices only", Role.RESUMABLE)
    max_grad_norm: float = setting(1.0, "clip the gradient to this norm; 0 turns clipping off", Role.RESUMABLE)
    seed: int = setting(0, "fixes the order of the sentences, the new weights and dropout")
    held_out: int = setting(HELD_OUT_SENTENCES, "about how many sentences to keep out of training, in whole documents")

    zero_stage: Literal[0, 1, 2, 3] | None = setting(
        None, "by default 0 on one rank and 1 on several", Role.INCIDENTAL, section="hardware"
    )
    device: DeviceChoice = setting("auto", DEVICE_HELP, Role.INCIDENTAL)
    precision: Literal["auto", "fp32", "bf16"] = setting(
        "auto", "auto takes bf16 where the device computes in it", Role.RESUMABLE
    )
    activation_checkpointing: bool = setting(
        False, "recompute each layer's activations, to save memory", Role.INCIDENTAL
    )
    compile: bool = setting(
        False, "run the encoder's layers through torch.compile, which needs a C++ compiler", Role.INCIDENTAL
    )
    deepspeed_config: str | None = setting(
        None, "a DeepSpeed JSON file laid over the settings, for offload and tuning", Role.INCIDENTAL
    )
    loader_workers: int | None = setting(
        None, "processes that prepare a rank's batches; by default 1 on a GPU, else 0", Role.INCIDENTAL
    )
    timeout: int = setting(600, "seconds that a rank waits for the others before it gives up", Role.INCIDENTAL)

    log_every: int = setting(50, "steps between lines of metrics", Role.INCIDENTAL, section="logs and checkpoints")
    eval_every: int | None = setting(
        None, "steps between held-out scores; by default a tenth of the run, 100 to 5000", Role.INCIDENTAL
    )
    checkpoint_every: int | None = setting(
        None, "steps between checkpoints, beside those by the clock", Role.INCIDENTAL
    )
    checkpoint_minutes: float = setting(15.0, "minutes between checkpoints", Role.INCIDENTAL)
    keep_checkpoints: int = setting(2, "how many of the newest checkpoints to keep", Role.INCIDENTAL)
    export_steps: list[int] = setting(
        [], "steps at which to export the encoder as well, to OUTPUT/exports", Role.INCIDENTAL
    )
    peak_tflops: float | None = setting(
        None, "one rank's peak, for MFU; by default its measured matrix-product rate", Role.INCIDENTAL
    )
    estimate: bool = setting(
        False, "time a few steps, print the whole run's hours, memory and storage, and write nothing", Role.INCIDENTAL
    )
    local_rank: int | None = setting(None, "set by the deepspeed launcher", Role.INCIDENTAL)

    def __post_init__(self) -> None:
        require_choice(self, "objective", ["auto", *OBJECTIVES, "both"])
        require_at_least(1, self, "steps", "batch_size", "accumulation_steps", "timeout", "keep_checkpoints")
        require_at_least(1, self, "log_every", "eval_every", "checkpoint_every")
        require_at_least(0, self, "learning_rate", "head_learning_rate", "weight_decay", "max_grad_norm", "seed")
        require_at_least(0, self, "held_out", "min_names", "loader_workers", "checkpoint_minutes", "peak_tflops")
        require_fraction(self, "dropout", "warmup", "hide_words", "average_with_start")
        if self.random_init and (self.freeze_embeddings or self.average_with_start):
            raise UserError(
                "--random-init leaves no weights worth keeping; give --no-freeze-embeddings and --average-with-start 0"
            )
        if self.min_names and self.objective not in ("auto", "extraction"):
            raise UserError("--min-names chooses sentences for --objective extraction; give that, or --min-names 0")
        if any(step < 1 for step in self.export_steps):
            raise UserError("--export-steps counts from 1")
        if self.objective == "auto" and any(getattr(self, name) for name in _DEPENDENCY_DEFAULTS):
            object.__setattr__(self, "objective", "dependencies")
        if self.objective != "auto":
            recipe = _RECIPES["extraction"] if self.objective == "extraction" and not self.random_init else _NO_RECIPE
            for name, default in self._unset(_DEPENDENCY_DEFAULTS | recipe).items():
                object.__setattr__(self, name, default)

    def settled(self, label_scheme: str, has_entities: bool, read_width: Callable[[], int]) -> Self:
        """Fill in the defaults that depend on the corpus and the encoder.

        Args:
            label_scheme: that of the corpus's trees.
            has_entities: whether the corpus has any.
            read_width: gives the size of the encoder's vectors. It may ask a hub, so is called only if needed.
        """
        changes: dict[str, Any] = {}
        if self.objective == "auto":
            if label_scheme == "unknown" or self.random_init:
                return replace(self, objective="dependencies" if label_scheme == "unknown" else "both")
            objective = "extraction" if has_entities else "paths"
            changes = {"objective": objective, **self._unset(_RECIPES[objective])}
        if self.learning_rate is None:
            width = read_width()
            changes["learning_rate"] = 3e-4 if width < 512 else 1e-4 if width < 1024 else 5e-5
        return replace(self, **changes)

    def _unset(self, defaults: dict[str, Any]) -> dict[str, Any]:
        return {name: default for name, default in defaults.items() if getattr(self, name) is None}

    def micro_batch(self, world_size: int) -> int:
        return self.batch_size // world_size // self.accumulation_steps

    @property
    def objectives(self) -> list[str]:
        return _COMBINED.get(self.objective, [self.objective])


@dataclass(frozen=True, kw_only=True)
class ProbeSettings:
    """Score the first-order head as a parser: UAS and LAS as CoNLL 2018 defines them, on the given words."""

    pretrain_dir: str = setting(REQUIRED, "the output of `depmask pretrain`, or one of its exports", positional=True)
    trees: str = setting(REQUIRED, "a CoNLL-U file, or a corpus, whose held-out part is scored", positional=True)
    device: DeviceChoice = setting("auto", DEVICE_HELP)
    precision: PredictionPrecision = setting("auto", PRECISION_HELP)
    json: bool = setting(False, "print JSON")
