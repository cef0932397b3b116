"""Local and object storage behind one kind of name: a path, or a `gs://` or `s3://` URL."""

import contextlib
import os
import re
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from fsspec import AbstractFileSystem
from fsspec.core import split_protocol, url_to_fs

from depmask.errors import UserError, first_line, require_extra

# `atomic_path`'s own file, and the one that safetensors writes beside the path that it is given.
_HALF_WRITTEN = re.compile(r"\..+\.[0-9a-f]+\.partial|\.tmp[A-Za-z0-9]{6}")
# On top of the storage clients' own quick retries, these ride out an outage of about a minute.
RETRY_SECONDS = (1.0, 4.0, 16.0, 40.0)
_OBJECT_STORES = {"s3": ("s3fs", "s3"), "gs": ("gcsfs", "gcs")}


def is_local(url: str) -> bool:
    return split_protocol(url)[0] in (None, "file")


def resolve(url: str) -> tuple[AbstractFileSystem, str]:
    """The file system that holds `url`, and the absolute path within it."""
    if is_local(url):
        # Not url_to_fs, which reads "::" in a file name as a chain of file systems.
        filesystem = url_to_fs("file://")[0]
        return filesystem, filesystem._strip_protocol(url)
    protocol = split_protocol(url)[0]
    if protocol not in _OBJECT_STORES:
        raise UserError(f"{url}: {protocol}:// is not supported; give a local path, a gs:// URL or an s3:// URL")
    require_extra(*_OBJECT_STORES[protocol])
    # Other workers write beside this one, so a cached listing would be stale.
    return url_to_fs(url, use_listings_cache=False)


def join(folder: str, *names: str) -> str:
    return "/".join([folder.rstrip("/"), *names])


def exists(url: str) -> bool:
    filesystem, path = resolve(url)
    with _reaching(url):
        return bool(filesystem.exists(path))


def list_names(folder: str) -> list[str]:
    """The sorted names directly inside `folder`; none if it does not exist."""
    filesystem, path = resolve(folder)
    try:
        with _reaching(folder):
            children = filesystem.ls(path, detail=False)
    except FileNotFoundError:
        return []
    return sorted(child.rstrip("/").rpartition("/")[2] for child in children if child.rstrip("/") != path)


def read_bytes(url: str) -> bytes:
    filesystem, path = resolve(url)
    with _reaching(url):
        return bytes(filesystem.cat_file(path))


def remove(url: str) -> None:
    """Delete a file or a whole folder, if it is there."""
    filesystem, path = resolve(url)
    if is_local(url):
        # fsspec would read brackets and stars in a name as a pattern.
        if Path(path).is_dir():
            shutil.rmtree(path)
        else:
            Path(path).unlink(missing_ok=True)
    elif exists(url):
        with _reaching(url):
            filesystem.rm(path, recursive=True)


@contextlib.contextmanager
def atomic_path(url: str) -> Iterator[Path]:
    """A local path to write to. The file appears at `url` whole when the block ends, or not at all."""
    path = resolve(url)[1]
    if not is_local(url):
        with tempfile.TemporaryDirectory() as spool:
            yield Path(spool, "upload")
            _put(Path(spool, "upload"), url)
        return
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.{uuid.uuid4().hex}.partial")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def remove_half_written(folder: str) -> None:
    """Delete the hidden files that a kill inside `atomic_path` left in `folder`."""
    for name in filter(_HALF_WRITTEN.fullmatch, list_names(folder)):
        remove(join(folder, name))


@contextlib.contextmanager
def atomic_writer(url: str) -> Iterator[IO[bytes]]:
    with atomic_path(url) as path, path.open("wb") as stream:
        yield stream


def write_bytes(url: str, content: bytes) -> None:
    with atomic_writer(url) as stream:
        stream.write(content)


def upload(file: Path, url: str) -> None:
    with atomic_path(url) as path:
        shutil.copyfile(file, path)


@contextlib.contextmanager
def local_copy(url: str) -> Iterator[Path]:
    """The file or folder itself if it is local, and a download that lasts for the block if not."""
    filesystem, path = resolve(url)
    if is_local(url):
        yield Path(path)
        return
    with tempfile.TemporaryDirectory() as spool:
        with _reaching(url):
            filesystem.get(path.rstrip("/"), str(Path(spool, "download")), recursive=True)
        yield Path(spool, "download")


def _put(file: Path, url: str) -> None:
    filesystem, path = resolve(url)
    for pause in (*RETRY_SECONDS, None):
        try:
            with _reaching(url):
                return filesystem.put_file(str(file), path)
        except OSError as error:
            if pause is None or isinstance(error, FileNotFoundError | PermissionError):
                raise
            time.sleep(pause)


@contextlib.contextmanager
def _reaching(url: str) -> Iterator[None]:
    """Each storage client has its own family of errors, for missing credentials or a server that does not answer."""
    try:
        yield
    except OSError:
        raise
    except Exception as error:
        raise ConnectionError(f"{url}: {first_line(error)}; check the credentials and the network") from error
