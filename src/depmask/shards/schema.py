"""The columns of a shard: a sentence a row."""

import pyarrow as pa

TUPLE = pa.struct([("i", pa.int16()), ("j", pa.int16()), ("type", pa.string())])

_COLUMNS = {
    "id": (pa.string(), "The document's id, a colon, and the sentence's number among the document's kept sentences."),
    "doc_id": (pa.string(), "The id of the document that the sentence came from."),
    "title": (pa.string(), "That document's title."),
    "words": (pa.list_(pa.string()), "The words as written."),
    "spaces": (pa.list_(pa.bool_()), "Whether a space follows each word."),
    "heads": (pa.list_(pa.int16()), "Each word's head. Words count from 1, and 0 is the root."),
    "deprels": (pa.list_(pa.string()), "Each word's dependency label."),
    "order1": (pa.list_(TUPLE), "Word j is the head of word i, and type is i's dependency label."),
    "order2": (pa.list_(TUPLE), "What word j is to word i, for words two edges apart."),
    "order3": (pa.list_(TUPLE), "What word j is to word i, for words three edges apart."),
    "confidence": (pa.float32(), "The parser's confidence in the tree, where it has one."),
}

SCHEMA = pa.schema([pa.field(name, kind, nullable=name == "confidence") for name, (kind, _) in _COLUMNS.items()])
