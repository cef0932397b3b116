"""Words to subword ids, remembering where each word starts."""

import copy
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

_CACHED_WORDS = 500_000


@dataclass(frozen=True, slots=True)
class EncodedSentence:
    ids: list[int]
    """Subword ids, with the special tokens."""
    anchors: list[int]
    """Positions in `ids`: the token that stands for the root, then each word's first subword."""


class WordTokenizer:
    """Tokenizes each distinct word once, as it would stand after a space in running text."""

    def __init__(self, tokenizer: Any, max_length: int) -> None:
        self.max_length = max_length
        self._backend = copy.deepcopy(tokenizer.backend_tokenizer)
        self._backend.no_padding()
        self._backend.no_truncation()
        self._pieces: dict[str, list[int]] = {}
        self._unknown = tokenizer.unk_token_id if tokenizer.unk_token_id is not None else tokenizer.pad_token_id

        sample = tokenizer("a", return_special_tokens_mask=True)
        ids, special = sample["input_ids"], sample["special_tokens_mask"]
        self.prefix: list[int] = ids[: special.index(0)]
        self.suffix: list[int] = ids[len(ids) - special[::-1].index(0) :]
        if not self.prefix and not self.suffix:
            raise ValueError("its tokenizer adds no start or end token that could stand for the root")
        self._wrappers = {*self.prefix, *self.suffix}
        # XLNet puts its start token last.
        self._root_is_last = not self.prefix
        token_types = sample.get("token_type_ids")
        self.root_token_type: int | None = token_types[-1 if self._root_is_last else 0] if token_types else None

    def pieces(self, words: Sequence[str]) -> list[list[int]]:
        """Each word's subword ids. A word that gives none, such as U+200B, gets the unknown token."""
        try:
            return [self._pieces[word] for word in words]
        except KeyError:
            self._learn(words)
            return [self._pieces[word] for word in words]

    def assemble(self, pieces: Sequence[Sequence[int]]) -> EncodedSentence:
        """Wrap the words' subwords in the special tokens, whatever the length."""
        ids = [*self.prefix, *itertools.chain.from_iterable(pieces), *self.suffix]
        starts = list(itertools.accumulate(map(len, pieces), initial=len(self.prefix)))
        return EncodedSentence(ids, [len(ids) - 1 if self._root_is_last else 0, *starts[:-1]])

    def encode(self, words: Sequence[str]) -> EncodedSentence | None:
        """The sentence within `max_length`, or None if it has more words than that allows.

        A word's vector is its first subword's, so an overlong sentence keeps every word and
        loses only the last subwords of its longest words.
        """
        pieces = self.pieces(words)
        if len(words) > self.room:
            return None
        while sum(map(len, pieces)) > self.room:
            kept = max(1, min(self.room, max(map(len, pieces)) * 3 // 4))
            pieces = [word[:kept] for word in pieces]
        return self.assemble(pieces)

    @property
    def room(self) -> int:
        """How many subwords fit beside the special tokens."""
        return self.max_length - len(self.prefix) - len(self.suffix)

    def _learn(self, words: Sequence[str]) -> None:
        if len(self._pieces) > _CACHED_WORDS:
            self._pieces.clear()
        # A literal "[SEP]" in a user's text stays text. Set here because pickling forgets it.
        self._backend.encode_special_tokens = True
        for word in words:
            if word not in self._pieces:
                ids = self._backend.encode(" " + word, add_special_tokens=False).ids or [self._unknown]
                # A unigram model finds "<sep>" in its vocabulary even so.
                self._pieces[word] = [self._unknown if piece in self._wrappers else piece for piece in ids]
