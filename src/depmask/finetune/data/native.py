"""depmask's own JSON Lines. `schemas/relation-example.schema.json` is made from these classes."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from depmask.finetune.data.examples import BadRecord, Example, Mention, Record, attempt, example_over_words
from depmask.finetune.data.source import Source
from depmask.finetune.data.words import example_from_markers, example_over_text

Name = Annotated[str, StringConstraints(strip_whitespace=True)] | int | None


def _name(value: str | int | None) -> str | None:
    return None if value in (None, "") else str(value)


class Span(BaseModel):
    """A half-open span counted from 0: over words where the line has `words`, else over the characters of `text`."""

    start: int
    end: int
    type: Name = Field(None, description="The entity type.")

    def mention(self) -> Mention:
        return Mention(self.start, self.end, _name(self.type))


class RelationExample(BaseModel):
    """A line of depmask's relation data, format version 1. Other keys are passed over."""

    model_config = ConfigDict(
        json_schema_extra={
            "anyOf": [{"required": ["text"]}, {"required": ["words", "e1", "e2"]}],
            "dependentRequired": {"e1": ["e2"], "e2": ["e1"], "heads": ["words"]},
        }
    )

    id: Name = Field(None, description="Unique in the file; by default the record's number, from 1.")
    text: str | None = Field(None, description="The sentence. Without `e1` and `e2`, it marks the pair inline.")
    words: list[str] | None = Field(None, description="The sentence, already split.")
    e1: Span | None = None
    e2: Span | None = None
    label: Name = Field(None, description="The relation of e1 to e2; not needed for predicting.")
    heads: list[int] | None = Field(None, description="Each word's head, as in CoNLL-U: from 1, and 0 is the root.")
    deprels: list[str] | None = Field(None, description="Each word's dependency label.")
    mentions: list[Span] = Field([], description="The sentence's other entities.")
    doc_id: Name = Field(None, description="A document's examples stay on one side of a split.")
    domain: Name = Field(None, description="Each domain gets a score of its own.")


def read_native(source: Source) -> Iterator[Record]:
    for count, (place, line) in enumerate(source.filled_lines(), 1):
        record = attempt(example_from_json, line, id=str(count), place=place)
        if isinstance(record, BadRecord):
            # Its row among the predictions keeps the user's id, if that much can be read.
            with contextlib.suppress(ValueError, KeyError, TypeError):
                record = dataclasses.replace(record, id=str(json.loads(line)["id"]))
        yield record


def example_from_json(line: str, *, id: str, place: str) -> Example:
    return _example(RelationExample.model_validate_json(line), id, place)


def example_from_mapping(record: Mapping[str, Any], *, id: str, place: str) -> Example:
    return _example(RelationExample.model_validate(record), id, place)


def _example(record: RelationExample, id: str, place: str) -> Example:
    fields: dict[str, Any] = {name: _name(getattr(record, name)) for name in ("label", "doc_id", "domain")}
    fields |= {"id": _name(record.id) or id, "place": place}
    if record.words is None and record.heads is not None:
        raise ValueError("`heads` needs `words`, to say which words they belong to")
    if record.e1 is None or record.e2 is None:
        if record.text is None or record.e1 or record.e2 or record.mentions:
            raise ValueError("give both `e1` and `e2` spans, or only a `text` that marks the pair with <e1> and <e2>")
        return example_from_markers(record.text, **fields)
    e1, e2, others = record.e1.mention(), record.e2.mention(), [span.mention() for span in record.mentions]
    if record.words is not None:
        return example_over_words(record.words, e1, e2, others, record.heads, **fields)
    if record.text is None:
        raise ValueError("the sentence is missing; give `text` or `words`")
    return example_over_text(record.text, e1, e2, others, **fields)
