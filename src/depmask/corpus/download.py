"""Fetching a dump from Wikimedia or a mirror: resumable, and checked against the published SHA-1."""

import hashlib
import logging
import re
import time
from dataclasses import dataclass
from pathlib import Path

import requests
from tqdm import tqdm

from depmask import __version__, storage
from depmask.errors import UserError, first_line
from depmask.settings import REQUIRED, require_at_least, setting

logger = logging.getLogger(__name__)

# Wikimedia refuses clients that do not name themselves. Offsets must count the bytes as they are stored.
_HEADERS = {"User-Agent": f"depmask/{__version__} (dump download)", "Accept-Encoding": "identity"}
_TIMEOUT_SECONDS = 60
_PASSING_FAULTS = {408, 429, 500, 502, 503, 504}


@dataclass(frozen=True, kw_only=True)
class DownloadSettings:
    """Fetch a multistream dump of Wikipedia's articles. The same command resumes an interrupted download."""

    source: str = setting(REQUIRED, "what to fetch: wikipedia", positional=True)
    output: str = setting(REQUIRED, "the local folder for the dump")
    wiki: str = setting("enwiki", "the wiki's database name; simplewiki is a small one")
    date: str | int = setting("latest", "YYYYMMDD, or latest: the dump begun in --output, or else the newest")
    parts: int | None = setting(None, "fetch only the first N numbered parts of the dump, not the one whole file")
    mirror: str = setting("https://dumps.wikimedia.org", "the address under which the folder WIKI/DATE lies")
    retries: int = setting(5, "how often in a row to try again when no byte arrives")

    def __post_init__(self) -> None:
        require_at_least(1, self, "parts")
        require_at_least(0, self, "retries")
        if self.source != "wikipedia":
            raise UserError(f"cannot download {self.source!r}; the one source is wikipedia")
        if not re.fullmatch(r"[a-z0-9_]+", self.wiki):
            raise UserError(f"--wiki is {self.wiki!r}; give a database name such as enwiki")
        if not re.fullmatch(r"latest|[0-9]{8}", str(self.date)):
            raise UserError(f"--date is {self.date!r}; give YYYYMMDD or latest")
        if not self.mirror.startswith(("http://", "https://")):
            raise UserError(f"--mirror is {self.mirror!r}; give an http:// or https:// address")
        if not storage.is_local(self.output):
            raise UserError(f"--output {self.output}: a download resumes only in a local folder; copy it up afterwards")


@dataclass(frozen=True, order=True)
class _DumpFile:
    part: int  # 0 for the whole dump
    first_page: int
    name: str
    date: str
    sha1: str


def download_dump(settings: DownloadSettings) -> list[Path]:
    """The files of the dump, each of them whole and checked."""
    folder = Path(storage.resolve(settings.output)[1])
    date = str(settings.date)
    if date == "latest":
        # A newer dump may have appeared since the download began.
        begun = (re.match(rf"\.?{settings.wiki}-([0-9]{{8}})-pages-", name) for name in storage.list_names(str(folder)))
        date = max((match[1] for match in begun if match), default=date)
    files = _list_dump(settings, date)
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        _fetch_checked(settings, file, folder / file.name)
    return [folder / file.name for file in files]


def _address(settings: DownloadSettings, date: str, name: str) -> str:
    return f"{settings.mirror.rstrip('/')}/{settings.wiki}/{date}/{name}"


def _list_dump(settings: DownloadSettings, date: str) -> list[_DumpFile]:
    url = _address(settings, date, f"{settings.wiki}-{date}-sha1sums.txt")
    try:
        response = requests.get(url, headers=_HEADERS, timeout=_TIMEOUT_SECONDS)
        response.raise_for_status()
    except requests.RequestException as error:
        raise UserError(f"{url}: {_describe(error)}; check the network, --mirror, --wiki and --date") from error
    line = (
        rf"(?m)^([0-9a-f]{{40}}) [ *]({settings.wiki}-([0-9]{{8}})"
        r"-pages-articles-multistream([0-9]*)\.xml(?:-p([0-9]+)p[0-9]+)?\.bz2)\r?$"
    )
    files = sorted(
        _DumpFile(int(part or 0), int(first_page or 0), name, dump_date, sha1)
        for sha1, name, dump_date, part, first_page in re.findall(line, response.text)
    )
    whole, parts = [file for file in files if not file.part], [file for file in files if file.part]
    if not whole:  # it is made last, so the list of parts may have gaps too
        raise UserError(f"{url}: lists no finished multistream dump; give an earlier --date")
    return parts[: settings.parts] if settings.parts and parts else whole


def _fetch_checked(settings: DownloadSettings, file: _DumpFile, target: Path) -> None:
    if target.exists():
        if _sha1(target) != file.sha1:
            raise UserError(f"{target}: its SHA-1 is not the published one; delete it and run this again")
        return
    url = _address(settings, file.date, file.name)
    partial = target.with_name(f".{target.name}.partial")
    _fetch_with_retries(url, partial, settings.retries)
    if _sha1(partial) != file.sha1:
        partial.unlink()
        raise UserError(f"{url}: arrived with the wrong SHA-1 and was deleted; run this again, or try another --mirror")
    partial.replace(target)


def _fetch_with_retries(url: str, partial: Path, retries: int) -> None:
    partial.touch()
    failures, furthest = 0, partial.stat().st_size
    while True:
        try:
            return _fetch_rest(url, partial)
        except requests.RequestException as error:
            failures = 0 if partial.stat().st_size > furthest else failures + 1
            furthest = max(furthest, partial.stat().st_size)
            if failures > retries or (error.response is not None and error.response.status_code not in _PASSING_FAULTS):
                raise UserError(f"{url}: {_describe(error)}; the same command resumes the download") from error
            logger.warning("%s: %s; trying again.", url, _describe(error))
            time.sleep(min(2**failures - 1, 60))


def _fetch_rest(url: str, partial: Path) -> None:
    held = partial.stat().st_size
    headers = _HEADERS | ({"Range": f"bytes={held}-"} if held else {})
    with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as response:
        if held and response.status_code == 416:  # nothing lies past what is held
            return
        response.raise_for_status()
        if response.status_code != 206:  # the server ignores ranges and sends it all
            held = 0
        length = response.headers.get("Content-Length")
        total = held + int(length) if length else None
        with (
            partial.open("ab" if held else "wb") as stream,
            tqdm(
                desc=url.rpartition("/")[2], initial=held, total=total, unit="B", unit_scale=True, disable=None
            ) as bar,
        ):
            for chunk in response.iter_content(2**16):
                bar.update(stream.write(chunk))


def _sha1(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha1").hexdigest()


def _describe(error: requests.RequestException) -> str:
    if error.response is not None:
        return f"HTTP {error.response.status_code} {error.response.reason}"
    cause: BaseException = error
    while cause.__context__:  # requests wraps the plain reason in three layers
        cause = cause.__context__
    return first_line(cause)
