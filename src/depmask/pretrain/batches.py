"""Sentences to tensors, in loader processes or in line."""

import signal
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset

from depmask.errors import UserError
from depmask.modeling.packing import PackedBatch, TensorRecord, pack
from depmask.modeling.tokenization import WordTokenizer
from depmask.pretrain.dataset import ShardDataset
from depmask.pretrain.sentences import Sentence


@dataclass(frozen=True)
class Batch(TensorRecord):
    packed: PackedBatch
    tuples: Tensor
    """[4, tuples] the sentence, i, j and type of each, order after order."""
    tuple_counts: list[int]
    """For each order."""
    word_counts: list[int]
    """For each sentence."""
    too_long: int
    """Sentences with more words than the encoder takes, which are passed over."""


def collate(sentences: Sequence[Sentence], tokenizer: WordTokenizer) -> Batch:
    too_long = sum(len(sentence.words) > tokenizer.room for sentence in sentences)
    if too_long:
        sentences = [blank(len(each.tuples)) if len(each.words) > tokenizer.room else each for each in sentences]
    by_order = list(zip(*(sentence.tuples for sentence in sentences), strict=True))
    counts = np.array([[len(tuples) for tuples in order] for order in by_order])
    tuples = np.empty((4, counts.sum()), np.int32)
    tuples[0] = np.tile(np.arange(len(sentences)), len(counts)).repeat(counts.ravel())
    tuples[1:] = np.concatenate([part for order in by_order for part in order]).T
    return Batch(
        packed=pack([encoded for sentence in sentences if (encoded := tokenizer.encode(sentence.words))]),
        tuples=torch.from_numpy(tuples),
        tuple_counts=counts.sum(axis=1).tolist(),
        word_counts=[len(sentence.words) for sentence in sentences],
        too_long=too_long,
    )


def blank(orders: int) -> Sentence:
    """Adds nothing to any loss, yet runs every parameter, as ZeRO demands of every rank."""
    return Sentence("", [], [np.empty((0, 3), np.int16)] * orders)


@dataclass(frozen=True)
class _MicroBatches(IterableDataset[list[Batch] | str]):
    dataset: ShardDataset
    tokenizer: WordTokenizer
    parts: int

    def __iter__(self) -> Iterator[list[Batch] | str]:
        try:
            for sentences in self.dataset:
                yield [collate(sentences[part :: self.parts], self.tokenizer) for part in range(self.parts)]
        except UserError as error:
            yield str(error)  # raised in a worker, it would come back wrapped in a traceback


def stream_batches(
    dataset: ShardDataset, tokenizer: WordTokenizer, accumulation_steps: int, workers: int, device: torch.device
) -> Generator[list[Batch], None, None]:
    """Each step's micro-batches, on the device. Close it, or its workers outlive an error."""
    loader = DataLoader(
        _MicroBatches(dataset, tokenizer, accumulation_steps),
        batch_size=None,
        num_workers=workers,
        prefetch_factor=8 if workers else None,
        # A fork can crash once gRPC's threads run, as they do after Beam has parsed in this process.
        multiprocessing_context="spawn" if workers else None,
        pin_memory=device.type == "cuda",
        worker_init_fn=_outlive_sigterm,
        generator=torch.Generator(),  # or the loader would draw from the random state that dropout uses
    )
    steps: Any = iter(loader)
    try:
        for step in steps:
            if isinstance(step, str):
                raise UserError(step)
            yield [batch.to(device) for batch in step]
    finally:
        # Left to Python's exit, they would be sent the SIGTERM that they ignore, and waited for without end.
        if workers:
            steps._shutdown_workers()


def _outlive_sigterm(_worker: int) -> None:
    """Schedulers signal the whole process group, and a dead worker would abort its rank before the checkpoint."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
