"""The training loop, and its scores on held-out sentences."""

import contextlib
import logging
import math
import time
from collections import Counter
from collections.abc import Iterator
from typing import cast

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from depmask.errors import UserError
from depmask.modeling.training import StopSignals, learning_rate_factor
from depmask.pretrain.data.batches import Batch, loss_terms
from depmask.pretrain.data.loader import Loader
from depmask.pretrain.metrics import MetricsLog, Throughput, matrix_product_flops
from depmask.pretrain.output import PretrainDir, diverged, export_prefix
from depmask.pretrain.settings import PretrainSettings
from depmask.pretrain.zero.engine import Engine
from depmask.pretrain.zero.state import gather_state, gather_weights

logger = logging.getLogger(__name__)


class Trainer:
    """Takes the steps of a run, and logs, checkpoints and exports as they fall due."""

    def __init__(self, settings: PretrainSettings, engine: Engine, loader: Loader, output: PretrainDir) -> None:
        self._settings, self._engine, self._loader, self._output = settings, engine, loader, output
        self._steps = steps = loader.steps.stop
        self._ranks = ranks = engine.ranks
        self._evaluation_steps = evaluation_steps(settings, steps)
        with ranks.together():
            self._held_out = HeldOut(engine, loader.held_out(), settings.micro_batch(ranks.size))
            self._log = MetricsLog(output, loader.steps.start, steps) if ranks.leads else None
        peak = (settings.peak_tflops or 0) * 1e12 or matrix_product_flops(ranks.device, engine.dtype)
        self._throughput = Throughput(ranks, engine.model.encoder, peak)
        self._signals = StopSignals()
        self._saved_at = time.monotonic()
        # Checked only now and then, since reading it would make the host wait for the device.
        self._loss_since_check = torch.zeros((), device=ranks.device)

    def run(self) -> dict[str, float]:
        """Train to the last step and export; or, on SIGTERM or Ctrl-C, checkpoint and exit with 128 + the signal."""
        settings = self._settings
        batches = self._loader.batches(settings.accumulation_steps, settings.loader_workers, self._ranks.device)
        with self._signals.caught(), contextlib.closing(self._log) if self._log else contextlib.nullcontext():
            with contextlib.closing(batches) as stream:
                scores = self._train(stream)
            self._export(self._steps, scores, prefix="")
        return scores

    def _train(self, stream: Iterator[list[Batch]]) -> dict[str, float]:
        settings, engine = self._settings, self._engine
        scores = None
        for step in range(self._loader.steps.start + 1, self._steps + 1):
            batches, terms, stop, save_by_clock = self._agree_on_step(stream)
            # Dropout depends on the step alone, so a resumed run needs no stored random state.
            torch.manual_seed(np.random.SeedSequence([settings.seed, step, self._ranks.rank]).generate_state(1)[0])
            factor = learning_rate_factor(step, self._steps, settings.warmup, settings.decay)
            losses = engine.step(batches, terms, factor)
            self._loss_since_check += losses.sum()
            scores = self._report(step, list(terms), losses, factor)
            with self._throughput.paused():
                # Before the checkpoint: a run that resumes from it will not pass this step again.
                if step in settings.export_steps:
                    self._export(step, scores, export_prefix(step))
                every = settings.checkpoint_every
                if stop or save_by_clock or step == self._steps or (every and step % every == 0):
                    self._checkpoint(step)
            if stop and step < self._steps:
                logger.warning("stopped with a checkpoint at step %d; run the same command to go on", step)
                self._signals.exit()
        return scores or self._held_out.scores()

    def _agree_on_step(self, stream: Iterator[list[Batch]]) -> tuple[list[Batch], dict[str, int], bool, bool]:
        """The step's one exchange on the host: its loss terms, and whether any rank has failed or must stop or save."""
        start, error = time.perf_counter(), None
        try:
            batches = next(stream)
        except UserError as caught:
            batches, error = [self._engine.blank_batch()], caught
        self._throughput.count(batches, time.perf_counter() - start)
        terms = loss_terms(batches)
        save_is_due = time.monotonic() - self._saved_at >= 60 * self._settings.checkpoint_minutes
        flags = [error is not None, bool(self._signals.received), save_is_due]
        failed, stop, save, *totals = self._ranks.sum(torch.tensor([*flags, *terms.values()])).long().tolist()
        if failed:
            self._ranks.fail_together(error)
        return batches, dict(zip(terms, totals, strict=True)), bool(stop), bool(save)

    def _report(self, step: int, names: list[str], losses: Tensor, rate_factor: float) -> dict[str, float]:
        """Log the step if it is due. Returns the held-out scores, if they were due too."""
        settings = self._settings
        evaluates = step in self._evaluation_steps
        if self._log:
            self._log.advance()
        if not evaluates and step % settings.log_every:
            return {}
        self._require_finite_losses(step)
        figures = _loss_figures(dict(zip(names, self._ranks.sum(losses).tolist(), strict=True)))
        figures |= {"learning_rate": cast(float, settings.learning_rate) * rate_factor} | self._throughput.report()
        figures["epoch"] = step * settings.batch_size / self._loader.reader.plan.sentences
        with self._throughput.paused():
            scores = self._held_out.scores() if evaluates else {}
        if not math.isfinite(scores.get("held_out_loss", 0)):
            raise diverged(step)
        if self._log:
            self._log.write(step, figures | scores)
        return scores

    def _require_finite_losses(self, step: int) -> None:
        if not self._ranks.sum(self._loss_since_check).isfinite():
            raise diverged(step)
        self._loss_since_check.zero_()

    def _checkpoint(self, step: int) -> None:
        self._require_finite_losses(step)
        state = gather_state(self._engine)
        with self._ranks.together():
            if self._log:
                self._log.sync()
                self._output.save_checkpoint(step, self._engine.model, state)
        self._saved_at = time.monotonic()

    def _export(self, step: int, scores: dict[str, float], prefix: str) -> None:
        weights = gather_weights(self._engine)
        with self._ranks.together():
            if self._ranks.leads:
                self._output.export(self._engine.model, weights, step, scores, prefix)


def _loss_figures(losses: dict[str, float]) -> dict[str, float]:
    figures = {"loss": sum(losses.values())}
    for name, loss in losses.items():
        part = f"{name.partition('.')[0]}_loss"
        figures[part] = figures.get(part, 0) + loss
    return figures


def evaluation_steps(settings: PretrainSettings, steps: int) -> set[int]:
    """Return the steps after which the held-out sentences are scored."""
    every = settings.eval_every or min(5000, 100 * math.ceil(steps / 1000))
    return {1, steps, *settings.export_steps, *range(every, steps, every)}


class HeldOut:
    """Scores the model on the held-out sentences, which are shared out over the ranks."""

    def __init__(self, engine: Engine, groups: list[pa.RecordBatch], batch_size: int) -> None:
        self._engine = engine
        ranks, batcher = engine.ranks, engine.model.batcher
        # Under ZeRO-3 every rank must make the same calls, so blanks even out the shares.
        missing = -sum(map(len, groups)) % (batch_size * ranks.size)
        examples = pa.concat_batches([*groups, batcher.blanks(missing)])
        own = examples.take(np.arange(ranks.rank, len(examples), ranks.size))
        self._batches = [batcher.collate(own.slice(start, batch_size)) for start in range(0, len(own), batch_size)]

    @torch.no_grad()
    def scores(self) -> dict[str, float]:
        """Return the loss, and the objectives' accuracies in percent."""
        if not self._batches:
            return {}
        engine, ranks = self._engine, self._engine.ranks
        engine.deepspeed.eval()
        tallies = [engine.deepspeed(batch.to(ranks.device), tally=True) for batch in self._batches]
        engine.deepspeed.train()
        own_sums = torch.stack([torch.stack(list(tally.values())) for tally in tallies]).double().sum(0)
        sums = dict(zip(tallies[0], ranks.sum(own_sums).tolist(), strict=True))
        all_terms: Counter[str] = Counter()
        for each in ranks.gather(loss_terms(self._batches)):
            all_terms.update(each)
        terms = {name: max(1, count) for name, count in all_terms.items()}
        scores = {"loss": sum(sums[name] / count for name, count in terms.items())}
        for objective in engine.model.objectives:
            scores |= objective.scores(sums, terms)
        return {f"held_out_{name}": score for name, score in scores.items()}
