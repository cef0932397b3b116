"""From parsed documents to a shard's rows."""

import itertools
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from depmask.shards.schema import SCHEMA, TUPLE
from depmask.syntax.orders import ORDER_TYPES, higher_orders
from depmask.syntax.trees import Tree


class ParsedDocument(Protocol):
    """What a shard keeps of a document."""

    @property
    def id(self) -> str: ...
    @property
    def title(self) -> str: ...
    @property
    def trees(self) -> Sequence[Tree] | None: ...


def to_table(documents: Sequence[ParsedDocument]) -> pa.Table:
    """A row for each tree, with its tuples of all orders."""
    sources = [(document, number) for document in documents for number in range(1, len(document.trees or ()) + 1)]
    trees = list(itertools.chain.from_iterable(document.trees or () for document in documents))
    values: dict[str, list[Any]] = {
        "id": [f"{document.id}:{number}" for document, number in sources],
        "doc_id": [document.id for document, _ in sources],
        "title": [document.title for document, _ in sources],
    } | {
        name: [getattr(tree, name) for tree in trees] for name in ("words", "spaces", "heads", "deprels", "confidence")
    }
    columns = {name: pa.array(column, SCHEMA.field(name).type) for name, column in values.items()}
    return pa.table(columns | tuple_columns(values["heads"], columns["deprels"]), schema=SCHEMA)


def tuple_columns(heads: Sequence[Sequence[int]], deprels: pa.ListArray) -> dict[str, pa.Array]:
    """`order1`, `order2` and `order3` for these sentences."""
    head_lists = pa.array(heads, pa.list_(pa.int16()))
    offsets = head_lists.offsets.to_numpy()
    positions = np.arange(offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets)) + 1
    columns = {"order1": _tuple_lists(offsets, positions.astype(np.int16), head_lists.values, deprels.flatten())}
    for order, tuples in higher_orders(heads).items():
        types = pa.array(ORDER_TYPES[order]).take(tuples.types)
        columns[f"order{order}"] = _tuple_lists(tuples.offsets, tuples.i, tuples.j, types)
    return columns


def _tuple_lists(offsets: np.ndarray, *fields: np.ndarray | pa.Array) -> pa.Array:
    return pa.ListArray.from_arrays(offsets.astype(np.int32), pa.StructArray.from_arrays(fields, fields=list(TUPLE)))
