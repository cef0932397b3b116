"""Starts the parse job. Every mistake that can be seen from here is reported before anything is written."""

import dataclasses
import uuid
from collections.abc import Sequence

from depmask import storage
from depmask.corpus.inputs import Split, plan_splits
from depmask.errors import UserError, require_extra
from depmask.parsers import describe_parser, parser_class
from depmask.pipelines import ledger
from depmask.pipelines.extraction import split_key
from depmask.pipelines.job import Job
from depmask.pipelines.local import run_locally
from depmask.pipelines.progress import showing_progress
from depmask.pipelines.settings import ParseSettings
from depmask.pipelines.workers import gpu_count, places_on_a_gpu
from depmask.shards.manifest import MANIFEST_NAME, Manifest, read_manifest


def run_parse(settings: ParseSettings, beam_flags: Sequence[str] = ()) -> Manifest | None:
    """The corpus's manifest; None if the settings only ask to extract the text, or not to wait for a cluster."""
    require_extra("apache_beam", "parse")
    parser_class(settings.parser)
    is_local, workers = True, settings.workers
    if beam_flags or settings.beam:
        # Importing Beam takes seconds, which a plain local run leaves to its workers.
        from depmask.pipelines import beam_options, submission

        beam_flags = beam_options.checked_flags(settings.beam, beam_flags)
        is_local = beam_options.is_local_run(beam_flags)
        workers = workers or beam_options.requested_workers(beam_flags)
        if not is_local:
            submission.require_submittable(settings, beam_flags)
    job, splits = prepare_job(settings, parser_is_here=is_local)
    manifest_url = storage.join(job.settings.output, MANIFEST_NAME)
    if not settings.extract_only and storage.exists(manifest_url):
        manifest = read_manifest(job.settings.output)
        if {shard.name for shard in manifest.shards} <= set(storage.list_names(job.settings.output)):
            return manifest
        storage.remove(manifest_url)
    with showing_progress(job, splits):
        if is_local:
            _run_on_this_machine(job, splits, beam_flags, workers)
        else:
            from depmask.pipelines.remote import run_remotely

            run_remotely(job, splits, beam_flags)
    if settings.extract_only or not (is_local or storage.exists(manifest_url)):
        return None
    _remove_partial_files(job.settings.output)
    return read_manifest(job.settings.output)


def prepare_job(settings: ParseSettings, parser_is_here: bool) -> tuple[Job, list[Split]]:
    """Check the inputs and the parser, and claim the output folder. A cluster's parser may be on its workers only."""
    text_dir = settings.text_dir and _absolute(settings.text_dir)
    settings = dataclasses.replace(settings, output=_absolute(settings.output), text_dir=text_dir, beam={})
    splits = plan_splits(settings.inputs)
    _require_apart(settings)
    has_trees = _has_trees(splits)
    keys = [split_key(split, settings.sample) for split in splits]
    run = ledger.Run.of(settings, keys, has_trees)
    job = Job(settings, run.id, has_trees, launch_id=uuid.uuid4().hex)
    if not settings.extract_only:
        parser = None
        if parser_is_here and not has_trees:
            parser = describe_parser(settings.parser, job.parser_options)
            gpu_count(settings)
        ledger.claim_output(settings.output, run, parser)
    return job, list(dict(zip(keys, splits, strict=True)).values())


def _run_on_this_machine(job: Job, splits: list[Split], beam_flags: Sequence[str], workers: int | None) -> None:
    import joblib  # its count heeds a container's share of the cores

    workers = workers or joblib.cpu_count()
    settings = job.settings
    gpus = 0 if job.has_trees or settings.extract_only else gpu_count(settings)
    if 0 < (places := gpus * places_on_a_gpu(settings)) < workers:
        # Every core extracts; then only as many workers parse as the GPUs take.
        extraction = dataclasses.replace(job, settings=dataclasses.replace(settings, extract_only=True))
        run_locally(extraction, splits, beam_flags, min(workers, len(splits)))
        workers = places
    run_locally(job, splits, beam_flags, min(workers, len(splits)) if settings.extract_only else workers)


def _absolute(url: str) -> str:
    path = storage.resolve(url)[1]
    return path if storage.is_local(url) else url.rstrip("/")


def _require_apart(settings: ParseSettings) -> None:
    """Otherwise a resumed run would take its own files for new input, and be refused."""
    written = [settings.output, settings.text_dir or settings.output]
    for folder in map(_absolute, settings.inputs):
        for url in written:
            below = (url + "/").removeprefix(folder + "/")
            if below != url + "/" and not any(name.startswith(("_", ".")) for name in below.split("/")):
                raise UserError(f"{url}: would be written inside the input {folder}; give a folder outside it")


def _has_trees(splits: list[Split]) -> bool:
    examples = {split.format == "conllu": split.url for split in splits}
    if len(examples) > 1:
        raise UserError(
            f"{examples[True]} brings its own trees and {examples[False]} needs a parser, which would mix two label "
            "schemes; parse them into two folders"
        )
    return True in examples


def _remove_partial_files(output: str) -> None:
    """Those of workers that were killed while writing."""
    for folder in (output, storage.join(output, ledger.WORK), storage.join(output, ledger.DROPPED)):
        storage.remove_half_written(folder)
