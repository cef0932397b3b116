"""Filling `--output` so that a model already there is never lost to a run that fails."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from depmask import storage
from depmask.errors import UserError
from depmask.finetune.card import CARD_NAME

# All that a run may write. The card makes a folder a model, so it is the first to go and the last to come.
_ENTRIES = (
    CARD_NAME,
    "head.safetensors",
    "encoder",
    "vectors.safetensors",
    "vocabulary.json",
    "parser",
    "settings.yaml",
    "metrics.json",
    "predictions.tsv",
    "key.tsv",
    "confusion.png",
)


@contextlib.contextmanager
def staged_output(output: str) -> Iterator[Path]:
    """A folder to fill, whose files replace the model in `output` if the block ends well. Other files there stay.

    It lies inside `output`, which may be a mounted volume, so that moving a file is a rename.
    """
    if not storage.is_local(output):
        raise UserError(f"{output}: a model is written to a local folder; give one as --output, and copy it afterwards")
    folder = Path(output)
    if folder.is_file():
        raise UserError(f"{output}: this is a file; give a folder as --output")
    if not (folder / CARD_NAME).exists() and (taken := [name for name in _ENTRIES if (folder / name).exists()]):
        raise UserError(f"{output}: holds {taken[0]} but no relation model; give another --output")
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix=".unfinished-", dir=folder))
    try:
        yield staging
        _publish(staging, folder)
    finally:
        shutil.rmtree(staging)
        if is_new and not any(folder.iterdir()):
            folder.rmdir()


def _publish(staging: Path, folder: Path) -> None:
    previous = Path(tempfile.mkdtemp(prefix=".previous-", dir=folder))
    moves = [(folder / name, previous / name) for name in _ENTRIES if (folder / name).exists()]
    moves += [(staging / name, folder / name) for name in reversed(_ENTRIES) if (staging / name).exists()]
    done = []
    try:
        for source, target in moves:
            source.rename(target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            target.rename(source)
        previous.rmdir()
        raise
    shutil.rmtree(previous)
