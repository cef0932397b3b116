"""Progress and time left, read off the files that the workers leave."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tqdm import tqdm

from depmask import storage
from depmask.corpus.inputs import Split
from depmask.pipelines import ledger
from depmask.pipelines.extraction import index_name, split_key
from depmask.pipelines.job import Job
from depmask.pipelines.records import read_record


@contextlib.contextmanager
def showing_progress(job: Job, splits: Sequence[Split]) -> Iterator[None]:
    ended = threading.Event()
    watcher = threading.Thread(target=_watch, args=(job, splits, ended), daemon=True)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()


def _watch(job: Job, splits: Sequence[Split], ended: threading.Event) -> None:
    output = job.settings.output
    pause = 0.5 if storage.is_local(output) and storage.is_local(job.text_dir) else 15
    sizes = {index_name(split_key(split, job.settings.sample)): split.end - split.start for split in splits}

    def extracted_bytes() -> int:
        return sum(sizes.get(name, 0) for name in storage.list_names(job.text_dir))

    def follow(label: str, unit: str, total: int, count: Callable[[], int]) -> None:
        done = count()
        # A log file gets a line now and then, and none from a command that is soon over.
        interval = pause if sys.stderr.isatty() else 30
        shape: dict[str, Any] = {"desc": label, "unit": unit, "unit_scale": unit == "B", "leave": False}
        with tqdm(
            **shape, total=total, initial=done, smoothing=0, miniters=0, mininterval=interval, delay=interval
        ) as bar:
            while bar.n < total and not ended.wait(pause):
                bar.update(count() - bar.n)

    # The job itself reports trouble with storage.
    with contextlib.suppress(OSError):
        follow("Extracting", "B", sum(sizes.values()), extracted_bytes)
        while not ended.wait(pause):
            if not job.settings.extract_only and storage.exists(ledger.plan_url(output)):
                units = read_record(ledger.plan_url(output), ledger.Plan).units
                follow("Parsing", "shard", units, lambda: len(ledger.units_with_receipt(output)))
                return
