"""A file, a folder or stdin, read once as numbered lines."""

import gzip
import io
import itertools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from depmask.errors import UserError
from depmask.finetune.data.examples import Example, Record, attempt

STDIN = "-"


class Source:
    """Its first line can be looked at, to tell the format, without being lost to a pipe."""

    def __init__(self, path: str) -> None:
        self.path = Path(path)
        self.name = "stdin" if path == STDIN else path
        self.suffix = Path(path.lower().removesuffix(".gz")).suffix
        self._is_stdin = path == STDIN
        self._lines: Iterator[tuple[int, str]] = self._read()

    def __iter__(self) -> Iterator[tuple[int, str]]:
        """Each line with its number and its line ending."""
        return self._lines

    def place(self, line: int) -> str:
        return f"{self.name}, line {line}"

    def first_line(self) -> str:
        """The first line that is not blank, or nothing."""
        seen = []
        for numbered in self._lines:
            seen.append(numbered)
            if numbered[1].strip():
                break
        self._lines = itertools.chain(seen, self._lines)
        return seen[-1][1].strip() if seen else ""

    def filled_lines(self) -> Iterator[tuple[str, str]]:
        """The place and text of each line that is not blank."""
        return ((self.place(number), line.rstrip("\r\n")) for number, line in self if line.strip())

    def record_per_line(self, build: Callable[..., Example]) -> Iterator[Record]:
        for count, (place, line) in enumerate(self.filled_lines(), 1):
            yield attempt(build, line, id=str(count), place=place)

    def _open(self) -> IO[str]:
        if self._is_stdin:
            return io.TextIOWrapper(sys.stdin.buffer, encoding="utf-8-sig", newline="")
        opener = gzip.open if self.path.suffix.lower() == ".gz" else open
        return opener(self.path, "rt", encoding="utf-8-sig", newline="")

    def _read(self) -> Iterator[tuple[int, str]]:
        try:
            with self._open() as stream:
                yield from enumerate(stream, 1)
        except UnicodeDecodeError:
            raise UserError(f'{self.name}: not UTF-8 text; save it as UTF-8 (in Excel, as "CSV UTF-8")') from None
        except (EOFError, gzip.BadGzipFile) as error:
            raise UserError(f"{self.name}: a damaged gzip file ({error}); copy it again") from None
