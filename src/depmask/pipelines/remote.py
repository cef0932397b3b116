"""Submits the graph to a cluster. The workers write the manifest, so the submitter need not stay."""

from collections.abc import Sequence

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions

from depmask.corpus.inputs import Split
from depmask.errors import UserError
from depmask.pipelines.failures import worker_exception
from depmask.pipelines.graph import build_graph
from depmask.pipelines.job import Job


def run_remotely(job: Job, splits: Sequence[Split], beam_flags: Sequence[str]) -> None:
    options = PipelineOptions(list(beam_flags))
    try:
        pipeline = beam.Pipeline(options=options)
    except (ValueError, ImportError) as error:
        raise UserError(f"Beam cannot start this runner: {' '.join(str(error).split())}") from error
    build_graph(pipeline, job, splits)
    try:
        result = pipeline.run()
        if options.view_as(StandardOptions).no_wait_until_finish:
            return
        state = result.wait_until_finish()
    except Exception as error:
        raise worker_exception(f"{type(error).__name__}: {error}") from error
    if state in ("FAILED", "CANCELLED", "DRAINED", "STOPPED"):
        raise UserError(f"the job ended as {state}; finished shards are kept, so run the same command again")
