"""Runs that get a real SIGTERM at a chosen step. As a script, runs a list of such runs on every rank."""

import json
import signal
import sys
from pathlib import Path
from unittest import mock

from depmask.errors import UserError
from depmask.pretrain import trainer
from depmask.pretrain.job import pretrain
from depmask.pretrain.settings import PretrainSettings


def run_until(last_step, values):
    """The exit status of a run that is signalled in the step before `last_step`."""
    schedule = trainer.learning_rate_factor

    def signalling_schedule(step, *arguments):
        if step + 1 == last_step:
            signal.raise_signal(signal.SIGTERM)
        return schedule(step, *arguments)

    with mock.patch.object(trainer, "learning_rate_factor", signalling_schedule):
        try:
            pretrain(PretrainSettings(**values))
        except SystemExit as stop:
            return stop.code
    return 0


def run_all(jobs_file, rank):
    outcomes = {}
    for name, (last_step, values) in json.loads(jobs_file.read_text()).items():
        try:
            # Only the last rank is signalled; the others must learn of it.
            outcomes[name] = run_until(last_step if rank else None, values)
        except UserError as error:
            outcomes[name] = str(error)
    jobs_file.with_name(f"rank{rank}.json").write_text(json.dumps(outcomes))


if __name__ == "__main__":
    run_all(Path(sys.argv[-1]), int(sys.argv[1].removeprefix("--local_rank=")))
