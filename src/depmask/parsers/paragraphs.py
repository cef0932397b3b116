"""Makes text safe to hand to a tokenizer."""

import itertools
import re
from collections.abc import Iterator

from depmask.parsers.base import Dropped

# spaCy's tokenizer takes time that grows with the square of a run of punctuation.
MAX_WORD_CHARS = 300
_SENTENCE_BREAK = re.compile(r"(?<=[.!?]) ")


def parsable_paragraphs(text: str) -> Iterator[str | Dropped]:
    """Each line, with single spaces between its words. A sentence with an overlong word is cut out of its line."""
    for line in text.split("\n"):
        paragraph = " ".join(line.split())
        if _has_overlong_word(paragraph):
            for overlong, run in itertools.groupby(_SENTENCE_BREAK.split(paragraph), _has_overlong_word):
                sentences = list(run)
                if overlong:
                    yield from (Dropped("word_too_long", sentence) for sentence in sentences)
                else:
                    yield " ".join(sentences)
        elif paragraph:
            yield paragraph


def _has_overlong_word(text: str) -> bool:
    return max(map(len, text.split(" "))) > MAX_WORD_CHARS
