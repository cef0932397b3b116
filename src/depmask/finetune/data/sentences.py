"""Sentence boundaries, for the corpora that annotate whole documents."""

import bisect
import functools
from collections.abc import Sequence
from typing import Any

from depmask.finetune.data.examples import Mention


@functools.cache
def _sentencizer() -> Any:
    import spacy  # takes seconds, and most formats do without it

    pipeline = spacy.blank("en")
    pipeline.add_pipe("sentencizer")
    return pipeline


class Sentences:
    """A document cut at sentence-final punctuation and at `breaks`, but never inside one of `mentions`."""

    def __init__(self, text: str, breaks: Sequence[int], mentions: Sequence[Mention] = ()) -> None:
        cuts = {0, len(text), *breaks, *(sentence.start_char for sentence in _sentencizer()(text).sents)}
        self._cuts = sorted(cuts.difference(*(range(span.start + 1, span.end) for span in mentions)))

    def around(self, *mentions: Mention) -> tuple[int, int]:
        """The characters of the fewest whole sentences that hold all of `mentions`."""
        first = bisect.bisect_right(self._cuts, min(span.start for span in mentions)) - 1
        last = bisect.bisect_left(self._cuts, max(span.end for span in mentions))
        return self._cuts[first], self._cuts[last]
