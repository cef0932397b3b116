"""Training sentences, as decoded from a row group."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from depmask.errors import UserError
from depmask.shards.manifest import Manifest
from depmask.shards.reader import read_row_group
from depmask.syntax.orders import ORDER_TYPES


@dataclass(frozen=True, slots=True)
class Sentence:
    id: str
    words: list[str]
    tuples: list[NDArray[np.int16]]
    """For each order from 1, a row `(i, j, type)` a tuple. Words count from 1; `type` indexes that order's names."""


def type_names(manifest: Manifest, max_order: int) -> list[list[str]]:
    return [sorted(manifest.label_counts), *(list(ORDER_TYPES[order]) for order in range(2, max_order + 1))]


class RowGroup:
    """Kept in compact arrays, since a rank holds one for each of its lanes."""

    def __init__(self, corpus: str, manifest: Manifest, shard: int, index: int, types: list[list[str]]) -> None:
        orders = [f"order{order}" for order in range(1, len(types) + 1)]
        table = read_row_group(corpus, manifest.shards[shard], index, ["id", "words", *orders])
        self._ids = table["id"].to_pylist()
        words = table["words"].combine_chunks()
        distinct = words.values.dictionary_encode()
        # Sentences share one string object a word, whose hash Python then computes once.
        self._words = distinct.dictionary.to_numpy(zero_copy_only=False)[distinct.indices.to_numpy()]
        self._word_ends = words.offsets.to_numpy().copy()
        self._tuples = []
        for order, names in zip(orders, types, strict=True):
            column = table[order].combine_chunks()
            numbers = pc.index_in(column.values.field("type"), pa.array(names, pa.string()))
            if numbers.null_count:
                raise UserError(
                    f"{corpus}: {manifest.shards[shard].name} has a type in {order} that the manifest does not list; "
                    f"run `depmask verify {corpus}`"
                )
            fields = [column.values.field("i"), column.values.field("j"), numbers.cast(pa.int16())]
            self._tuples.append((np.column_stack(fields), column.offsets.to_numpy().copy()))

    def __len__(self) -> int:
        return len(self._ids)

    def __getitem__(self, row: int) -> Sentence:
        words = self._words[self._word_ends[row] : self._word_ends[row + 1]].tolist()
        return Sentence(self._ids[row], words, [tuples[ends[row] : ends[row + 1]] for tuples, ends in self._tuples])
