"""The loader's speed beside the bare tokenizer, and the reading plan for 92M sentences on 64 ranks.

python benchmarks/streaming.py SHARDS [--encoder NAME_OR_DIR]
"""

import argparse
import tempfile
import time

import numpy as np
import torch
import transformers

from depmask.modeling.tokenization import WordTokenizer
from depmask.pretrain.batches import stream_batches
from depmask.pretrain.dataset import ShardDataset
from depmask.pretrain.plan import Plan, RowGroups
from depmask.pretrain.settings import HELD_OUT_SENTENCES
from depmask.shards.manifest import read_manifest, write_manifest

SENTENCES, RANKS, BATCH = 92_000_000, 64, 2048
ROW_GROUPS_A_SHARD = 35


def loader(shards, encoder):
    """In CPU seconds, so that neither side gains from its threads. The loader's includes reading and packing."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder)
    dataset = ShardDataset(shards, batch_size=32, max_order=3, held_out=0)
    dataset.steps = min(3000, dataset.sentences // 32)
    start = time.process_time()
    for _ in stream_batches(dataset, WordTokenizer(tokenizer, 512), 1, 0, torch.device("cpu")):
        pass
    ours = time.process_time() - start
    batches = [[sentence.words for sentence in batch] for batch in dataset]
    start = time.process_time()
    for words in batches:
        tokenizer.backend_tokenizer.encode_batch(words, is_pretokenized=True)
    bare = time.process_time() - start
    sentences = 32 * dataset.steps
    print(f"loader: {sentences / ours:,.0f} sentences a CPU second, {bare / ours:.2f} times the bare tokenizer's")


def simulated_manifest(shards):
    """The real corpus's manifest, with shards of about a million words whose row groups end where documents do."""
    manifest, generator = read_manifest(shards), np.random.default_rng(0)
    groups = 1024 + generator.geometric(1 / 150, SENTENCES // 1024)
    groups = groups[: np.searchsorted(groups.cumsum(), SENTENCES) + 1].tolist()
    parts = [groups[start : start + ROW_GROUPS_A_SHARD] for start in range(0, len(groups), ROW_GROUPS_A_SHARD)]
    entries = [manifest.shards[0].model_copy(update={"rows": sum(part), "row_groups": part}) for part in parts]
    return manifest.model_copy(update={"shards": entries})


def planning(shards):
    manifest = simulated_manifest(shards)
    with tempfile.TemporaryDirectory() as folder:
        write_manifest(folder, manifest)
        start = time.perf_counter()
        ShardDataset(folder, batch_size=BATCH, rank=RANKS - 1, world_size=RANKS)
        seconds = time.perf_counter() - start
    groups = RowGroups.of(manifest)
    plan = Plan(groups, groups.held_out(HELD_OUT_SENTENCES), BATCH, seed=0)
    start = time.perf_counter()
    plan.locate(700_000, RANKS - 1, RANKS)
    seek = time.perf_counter() - start
    is_read = np.zeros((RANKS, len(groups.rows)), dtype=bool)
    for step in range(plan.sentences // BATCH):
        is_read[np.arange(RANKS).repeat(BATCH // RANKS), plan.locate(step)[1]] = True
    shares = 100 * (is_read @ groups.rows) / groups.rows.sum()
    print(f"{manifest.sentences:,} sentences, {len(manifest.shards):,} shards, {len(groups.rows):,} row groups")
    print(f"reading the manifest and planning: {seconds:.2f} s; seeking to step 700,000: {1000 * seek:.0f} ms")
    print(f"a rank reads {shares.min():.3f}% to {shares.max():.3f}% of the rows; its share is {100 / RANKS:.3f}%")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shards")
    parser.add_argument("--encoder", default="google-bert/bert-base-cased", help="whose tokenizer to use")
    options = parser.parse_args()
    loader(options.shards, options.encoder)
    planning(options.shards)
