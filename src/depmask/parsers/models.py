"""Where fetched models are kept, and how one model is told from another."""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

from depmask.errors import UserError, first_line


def cache_folder() -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "depmask"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def download_lock() -> FileLock:
    """Held while fetching, so that a machine's workers fetch a model once and none reads half of it."""
    return FileLock(cache_folder() / "download.lock")


def folder_digest(folder: Path) -> str:
    """Changes whenever a file in `folder` does, wherever the folder lies."""
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        if path.is_file() and not path.name.startswith("."):
            with path.open("rb") as stream:
                digest.update(hashlib.file_digest(stream, "sha256").digest())
    return f"sha256:{digest.hexdigest()[:16]}"


@contextlib.contextmanager
def loading(model: str | None) -> Iterator[None]:
    """The libraries raise all kinds of errors over a damaged or foreign model."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"{model}: cannot load this model ({first_line(error)}); check --parser-model") from error
