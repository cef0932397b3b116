"""`_manifest.json`: written last, so its presence means that the corpus is whole."""

import json
from typing import Any

from pydantic import BaseModel, ValidationError

from depmask import storage
from depmask.errors import UserError, first_line

FORMAT_VERSION = 1
MANIFEST_NAME = "_manifest.json"


class ParserInfo(BaseModel):
    """What made the trees."""

    name: str
    model: str | None
    label_scheme: str
    version: str | None = None
    """Tells this model from any other: a release, or a digest of the model's files."""
    teacher: "ParserInfo | None" = None
    """For the native parser, what made the trees that it learnt from."""


class ShardEntry(BaseModel):
    """One Parquet file. A document's sentences all lie in one row group."""

    name: str
    rows: int
    words: int
    bytes: int
    sha256: str
    row_groups: list[int]
    """The rows in each row group."""


class Manifest(BaseModel):
    """All that training needs to plan its reading, and how the corpus was made."""

    format_version: int = FORMAT_VERSION
    parser: ParserInfo
    settings: dict[str, Any] = {}
    label_counts: dict[str, int]
    drop_counts: dict[str, int] = {}
    """Dropped sentences by reason."""
    length_counts: dict[int, int] = {}
    """Kept sentences by their number of words."""
    sentences_seen: int | None = None
    """The rows of all shards plus the dropped sentences."""
    documents: int | None = None
    """Documents that have at least one row."""
    document_drop_counts: dict[str, int] = {}
    """Dropped documents by reason."""
    shards: list[ShardEntry]

    @property
    def sentences(self) -> int:
        return sum(shard.rows for shard in self.shards)


def write_manifest(corpus: str, manifest: Manifest) -> None:
    storage.write_bytes(storage.join(corpus, MANIFEST_NAME), manifest.model_dump_json().encode())


def read_manifest(corpus: str) -> Manifest:
    url = storage.join(corpus, MANIFEST_NAME)
    try:
        content = json.loads(storage.read_bytes(url))
        if content["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"{url}: shard format {content['format_version']} is newer than format {FORMAT_VERSION}, "
                "which this depmask reads; upgrade depmask"
            )
        return Manifest.model_validate(content)
    except (FileNotFoundError, NotADirectoryError):
        raise UserError(
            f"{corpus}: no {MANIFEST_NAME} here; give the output folder of a `depmask parse` that has finished"
        ) from None
    except (ValidationError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{url}: damaged ({first_line(error)}); delete it and run `depmask parse` again") from error
