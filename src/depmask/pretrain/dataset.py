"""Streams a corpus's sentences to one rank."""

import itertools
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from torch.utils.data import IterableDataset, get_worker_info

from depmask.errors import UserError
from depmask.pretrain.plan import Plan, RowGroups, require_dealable
from depmask.pretrain.sentences import RowGroup, Sentence, type_names
from depmask.pretrain.settings import HELD_OUT_SENTENCES
from depmask.shards.manifest import read_manifest

_READ_AHEAD_SENTENCES_PER_LANE = 256
_READ_THREADS = 8

_Shuffled = tuple[RowGroup, list[int]]


class ShardDataset(IterableDataset[list[Sentence]]):
    """For each step from `start_step` up to `steps` (or for ever), this rank's share of the global batch.

    The global batch depends on the corpus, `batch_size`, `held_out`, `seed` and the step alone, and each sentence
    comes once an epoch. In a `DataLoader`, pass `batch_size=None`; any number of workers gives the same order.
    """

    def __init__(
        self,
        shards: str,
        *,
        batch_size: int,
        max_order: int = 2,
        seed: int = 0,
        rank: int = 0,
        world_size: int = 1,
        start_step: int = 0,
        steps: int | None = None,
        held_out: int = HELD_OUT_SENTENCES,
    ) -> None:
        if batch_size < 1 or not 0 <= rank < world_size or max_order not in (1, 2, 3):
            raise UserError("batch_size must be 1 or more, rank from 0 to world_size - 1, and max_order 1, 2 or 3")
        require_dealable(batch_size, world_size)
        self._corpus = str(shards)
        self.manifest = read_manifest(self._corpus)
        if not self.manifest.sentences:
            raise UserError(f"{shards}: this corpus has no sentences; parse some text with `depmask parse`")
        self.types = type_names(self.manifest, max_order)
        self.start_step, self.steps = start_step, steps
        self._rank, self._world_size = rank, world_size
        self._groups = RowGroups.of(self.manifest)
        self._held_out = self._groups.held_out(held_out)
        self._plan = Plan(self._groups, self._held_out, batch_size, seed)
        self.sentences = self._plan.sentences

    def held_out_sentences(self) -> list[Sentence]:
        """The sentences that are never streamed, the same on every rank."""
        return [group[row] for group in map(self._read, self._held_out) for row in range(len(group))]

    def __iter__(self) -> Iterator[list[Sentence]]:
        worker = get_worker_info()
        first, stride = (self.start_step + worker.id, worker.num_workers) if worker else (self.start_step, 1)
        steps = itertools.count(first, stride) if self.steps is None else iter(range(first, self.steps, stride))
        # Reading far into the next epoch of a small corpus would hold many copies of it.
        per_lane = min(_READ_AHEAD_SENTENCES_PER_LANE, self.sentences // self._plan.lanes)
        steps_ahead = max(2, per_lane * self._plan.lanes // self._plan.batch_size // stride)
        pool = ThreadPoolExecutor(_READ_THREADS)
        try:
            planned = self._request(steps, pool)
            waiting = deque(itertools.islice(planned, steps_ahead))
            while waiting:
                reads, places = waiting.popleft()
                waiting.extend(itertools.islice(planned, 1))
                groups = {read: read.result() for read in set(reads)}
                yield [groups[read][0][groups[read][1][place]] for read, place in zip(reads, places, strict=True)]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _request(self, steps: Iterator[int], pool: ThreadPoolExecutor) -> Iterator[tuple[list[Any], list[int]]]:
        """Start the reads that each step needs. A row group lives as long as a waiting step refers to it."""
        previous: dict[tuple[int, int], Future[_Shuffled]] = {}
        for step in steps:
            epochs, groups, places = (part.tolist() for part in self._plan.locate(step, self._rank, self._world_size))
            keys = list(zip(epochs, groups, strict=True))
            previous = {key: previous.get(key) or pool.submit(self._read_shuffled, *key) for key in dict.fromkeys(keys)}
            yield [previous[key] for key in keys], places

    def _read_shuffled(self, epoch: int, group: int) -> _Shuffled:
        return self._read(group), self._plan.row_order(epoch, group).tolist()

    def _read(self, group: int) -> RowGroup:
        shard, index = int(self._groups.shard[group]), int(self._groups.index[group])
        return RowGroup(self._corpus, self.manifest, shard, index, self.types)
