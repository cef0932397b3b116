"""An encoder with a dependency head for each order, and the folder that stores the two."""

import json
from pathlib import Path
from typing import Any, Literal, Self, cast

from pydantic import BaseModel
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn

from depmask import storage
from depmask.errors import UserError, first_line
from depmask.modeling.encoder import ENCODER_FOLDER, WordEncoder
from depmask.modeling.scorers import SCORERS, Scorer
from depmask.shards.manifest import ParserInfo

FORMAT_VERSION = 1
HEADS_CONFIG = "heads.json"
HEADS_WEIGHTS = "heads.safetensors"


class HeadsConfig(BaseModel):
    format_version: int = FORMAT_VERSION
    types: list[list[str]]
    """Each order's type names, order 1 first."""
    scorer: Literal["bilinear", "biaffine"]
    connection_loss: Literal["softmax", "sigmoid"]
    teacher: ParserInfo
    step: int = 0
    run: dict[str, Any] = {}
    """The settings and the corpus of the run that trained the heads."""


class DependencyModel(nn.Module):
    def __init__(self, encoder: WordEncoder, config: HeadsConfig) -> None:
        super().__init__()
        self.encoder = encoder
        self.config = config
        self.heads = nn.ModuleList(SCORERS[config.scorer](encoder.hidden_size, len(names)) for names in config.types)

    @property
    def scorers(self) -> list[Scorer]:
        """`heads`, order 1 first, under their own type."""
        return cast(list[Scorer], list(self.heads))

    @classmethod
    def load(cls, folder: str) -> Self:
        """A `depmask pretrain` output, or one of its exports, ready to predict."""
        model = cls(config=read_heads_config(folder), encoder=WordEncoder.load(folder))
        url = storage.join(folder, HEADS_WEIGHTS)
        try:
            model.heads.load_state_dict(load(storage.read_bytes(url)))
        except (SafetensorError, RuntimeError) as error:
            raise UserError(f"{url}: damaged, or from another encoder: {first_line(error)}") from error
        return model.eval()

    def save(self, folder: Path, weights: dict[str, Tensor], step: int) -> None:
        """`weights` are this module's, whole: under ZeRO-3 its own parameters are empty."""

        def under(prefix: str) -> dict[str, Tensor]:
            return {name.removeprefix(prefix): value for name, value in weights.items() if name.startswith(prefix)}

        self.encoder.save(folder / ENCODER_FOLDER, under("encoder.model."))
        (folder / HEADS_WEIGHTS).write_bytes(save(under("heads.")))
        config = self.config.model_copy(update={"step": step})
        (folder / HEADS_CONFIG).write_text(config.model_dump_json(indent=1), encoding="utf-8")


def read_heads_config(folder: str) -> HeadsConfig:
    url = storage.join(folder, HEADS_CONFIG)
    if not storage.exists(url):
        raise UserError(f"{folder}: no {HEADS_CONFIG} here; give the output folder of a finished `depmask pretrain`")
    try:
        content = json.loads(storage.read_bytes(url))
        if content["format_version"] > FORMAT_VERSION:
            raise UserError(f"{url}: format {content['format_version']} is newer than this depmask; upgrade depmask")
        return HeadsConfig.model_validate(content)
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{url}: damaged: {first_line(error)}") from error
