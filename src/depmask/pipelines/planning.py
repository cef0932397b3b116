"""Second step: keep each document once, and deal the documents into units of equal size, a shard each."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from depmask import storage
from depmask.corpus.documents import Drop
from depmask.pipelines import ledger
from depmask.pipelines.extraction import ExtractedSplit, index_name
from depmask.pipelines.job import Job
from depmask.pipelines.records import DropCounts, DropLog, compressed_writer, read_records, write_record

# Arrow, because Wikipedia's seven million documents would take gigabytes as Python objects.
_INDEX = pa.schema(
    {"id": pa.large_string(), "title": pa.large_string(), "revision": pa.int64(), "digest": pa.int64()}
    | {name: pa.int32() for name in ("words", "wiki", "chunk", "line")}
)
_UNNAMED_WIKI = 0


@dataclass(frozen=True)
class Unit:
    """The work behind one shard. The input alone fixes it."""

    name: str
    lines: dict[str, list[int]]
    """The documents' lines in each chunk."""
    new_ids: dict[tuple[str, int], str]
    """By chunk and line, for documents whose own id is taken by a different document."""


def default_shard_words(corpus_words: int) -> int:
    """Small enough that a laptop's cores share a small corpus; large enough that Wikipedia is a few thousand files."""
    return min(max(corpus_words // 256, 25_000), 1_000_000)


def plan_units(job: Job) -> list[Unit]:
    """Record the plan, and return the units that are still to do."""
    output = job.settings.output
    index, chunks, drops = _read_index(job.text_dir, ledger.require_claim(output, job.run_id).splits)
    kept = np.ones(len(index), dtype=bool)
    new_ids = {}
    with compressed_writer(storage.join(output, ledger.DROPPED, "duplicates.jsonl.zst")) as stream:
        log = DropLog(stream)
        for document, new_id in _settle_shared_ids(index):
            if new_id:
                new_ids[document["row"]] = new_id
            else:
                kept[document["row"]] = False
                log.add(Drop("document", "duplicate", f"document {document['id']}", document["title"]))
    drops.update(log.counts)

    chunk_of, line_of = index["chunk"].to_numpy(), index["line"].to_numpy()
    units = []
    for number, rows in enumerate(_cut(np.flatnonzero(kept), index["words"].to_numpy(), job.settings.shard_words)):
        unit = Unit(ledger.unit_name(number), {}, {})
        for row, chunk, line in zip(rows.tolist(), chunk_of[rows].tolist(), line_of[rows].tolist(), strict=True):
            unit.lines.setdefault(chunks[chunk], []).append(line)
            if row in new_ids:
                unit.new_ids[chunks[chunk], line] = new_ids[row]
        units.append(unit)
    write_record(ledger.plan_url(output), ledger.Plan(units=len(units), drops=drops))
    # Left out here, and not by each worker, so that a resumed run shares the rest evenly.
    finished = _finished_units(output)
    return [unit for unit in units if unit.name not in finished]


def _read_index(text_dir: str, split_keys: list[str]) -> tuple[pa.Table, list[str], DropCounts]:
    """A row for each extracted document, the chunks' names, and what extraction dropped."""
    batches: list[pa.RecordBatch] = []
    chunks, drops = [], DropCounts()
    wikis = {"": _UNNAMED_WIKI}
    for split in read_records((storage.join(text_dir, index_name(key)) for key in split_keys), ExtractedSplit):
        drops.update(split.drops)
        wiki = wikis.setdefault(split.wiki, len(wikis))
        for chunk in split.chunks:
            count = len(chunk.ids)
            places = [[wiki] * count, [len(batches)] * count, range(count)]
            columns = [chunk.ids, chunk.titles, chunk.revisions, chunk.digests, chunk.words, *places]
            batches.append(pa.record_batch(columns, schema=_INDEX))
            chunks.append(chunk.name)
    return pa.Table.from_batches(batches, _INDEX), chunks, drops


def _settle_shared_ids(index: pa.Table) -> Iterator[tuple[dict[str, Any], str | None]]:
    """Each document that loses its id to another: with a new id if it is a different document, else with None."""
    counts = pc.value_counts(index["id"])
    shared_ids = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
    shared = index.append_column("row", pa.array(np.arange(len(index)))).filter(pc.is_in(index["id"], shared_ids))
    newest_first = shared.sort_by([("id", "ascending"), ("revision", "descending"), ("row", "ascending")])
    documents = (document for batch in newest_first.to_batches(2**16) for document in batch.to_pylist())
    for _, rivals in itertools.groupby(documents, key=lambda document: document["id"]):
        yield from _settle(rivals)


def _settle(rivals: Iterable[dict[str, Any]]) -> Iterator[tuple[dict[str, Any], str | None]]:
    """An id alone does not make two documents one: files of JSON Lines may each count from 0, as wikis do."""
    digests: set[int] = set()
    pages: list[dict[str, Any]] = []
    for document in rivals:
        if document["digest"] in digests or any(_supersedes(page, document) for page in pages):
            yield document, None
            continue
        if digests:
            yield document, f"{document['id']}~{document['digest']:014x}"
        digests.add(document["digest"])
        if document["revision"]:
            pages.append(document)


def _supersedes(page: dict[str, Any], document: dict[str, Any]) -> bool:
    """Whether `document` is an older revision of a dump's `page`, or that page as another tool extracted it."""
    if not document["revision"]:
        return document["title"] == page["title"]
    return page["wiki"] == document["wiki"] or _UNNAMED_WIKI in (page["wiki"], document["wiki"])


def _cut(rows: np.ndarray, words_of: np.ndarray, shard_words: int | None) -> list[np.ndarray]:
    if not len(rows):
        return []
    words = words_of[rows].astype(np.int64)
    total = int(words.sum())
    count = math.ceil(total / (shard_words or default_shard_words(total)))
    unit_of = (np.cumsum(words) - words / 2) // (total / count)
    return np.split(rows, np.flatnonzero(np.diff(unit_of)) + 1)


def _finished_units(output: str) -> set[str]:
    """A unit whose shard has been deleted loses its receipt, which need not fit the shard that is made anew."""
    units, files = ledger.units_with_receipt(output), set(storage.list_names(output))
    receipts = read_records((ledger.receipt_url(output, unit) for unit in units), ledger.Receipt)
    lost = {unit for unit, done in zip(units, receipts, strict=True) if done.shard and done.shard.name not in files}
    for unit in lost:
        storage.remove(ledger.receipt_url(output, unit))
    return set(units) - lost
