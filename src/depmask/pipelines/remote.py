"""Submits the graph to a cluster. The workers write the manifest, so the submitter need not stay."""

import logging
from collections.abc import Sequence

import apache_beam as beam
import grpc
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions, TestOptions
from apache_beam.runners.runner import PipelineResult

from depmask.corpus.inputs import Split
from depmask.errors import UserError, first_line
from depmask.pipelines.failures import worker_exception
from depmask.pipelines.graph import build_graph
from depmask.pipelines.job import Job

logger = logging.getLogger(__name__)

_RESUME = "finished shards are kept, so run the same command again"


def run_remotely(job: Job, splits: Sequence[Split], beam_flags: Sequence[str]) -> None:
    options = PipelineOptions(list(beam_flags))
    result = submit(job, splits, options)
    # Only Dataflow's runner heeds --dry_run, and only its result has a job.
    if options.view_as(TestOptions).dry_run and hasattr(result, "job"):
        logger.info("dry run: the job's graph is built, and nothing was submitted")
        raise SystemExit(0)
    if not options.view_as(StandardOptions).no_wait_until_finish:
        _wait(result)


def submit(job: Job, splits: Sequence[Split], options: PipelineOptions) -> PipelineResult:
    try:
        pipeline = beam.Pipeline(options=options)
    except (ValueError, ImportError) as error:
        raise UserError(f"Beam cannot start this runner: {' '.join(str(error).split())}") from error
    build_graph(pipeline, job, splits)
    try:
        return pipeline.run()
    except grpc.FutureTimeoutError as error:
        raise UserError("no job service answers; check --job_endpoint, or raise --job_server_timeout") from error
    except Exception as error:
        # Each runner has its own exceptions for a cluster that is down, or that refuses the job.
        raise UserError(f"the job was not submitted: {' '.join(str(error).split())[:500]}") from error


def _is_no_users_mistake(record: logging.LogRecord) -> bool:
    return "depmask.errors.UserError" not in record.getMessage()


def _wait(result: PipelineResult) -> None:
    # Beam logs a failed worker's whole stack, and then raises it too.
    logging.getLogger().addFilter(_is_no_users_mistake)
    try:
        state = result.wait_until_finish()
    except KeyboardInterrupt:
        logger.warning("a job on a cluster goes on without this command; cancel it there")
        raise
    except (OSError, grpc.RpcError) as error:
        raise UserError(f"lost touch with the job ({first_line(error)}); if it has ended, {_RESUME}") from error
    except Exception as error:
        if "in state CANCELLED" in first_line(error):
            raise UserError(f"the job was cancelled; {_RESUME}") from error
        raise worker_exception(f"{type(error).__name__}: {error}") from error
    finally:
        logging.getLogger().removeFilter(_is_no_users_mistake)
    if state in ("FAILED", "CANCELLED", "DRAINED", "STOPPED"):
        raise UserError(f"the job ended as {state}; {_RESUME}")
