"""The training loop, which leaves the model at its best epoch on dev."""

import contextlib
import dataclasses
import logging
import math
import os
import random
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from tqdm import tqdm

from depmask.errors import UserError
from depmask.finetune.data.examples import Example
from depmask.finetune.model import RelationModel
from depmask.finetune.settings import FinetuneSettings

logger = logging.getLogger(__name__)

_FEWEST_STEPS = 300
_MOST_DEFAULT_EPOCHS = 30


@contextlib.contextmanager
def repeatable(seed: int) -> Iterator[None]:
    """Seed torch, and have it add up gradients in a fixed order, which threads and GPUs otherwise do not."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    before = torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()
    torch.manual_seed(seed)
    torch.use_deterministic_algorithms(True, warn_only=True)
    # That mode also fills every new tensor with NaN, at some cost in speed.
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(before[0], warn_only=before[1])


def with_schedule(settings: FinetuneSettings, examples: int) -> FinetuneSettings:
    """Fill in the epochs and rates that the user left open."""
    needed = math.ceil(_FEWEST_STEPS / math.ceil(examples / settings.batch_size))
    epochs = settings.epochs or min(max(20 if settings.frozen else 5, needed), _MOST_DEFAULT_EPOCHS)
    rate, head_rate = settings.learning_rate, settings.head_learning_rate
    if rate is None:
        rate = 1e-3 if settings.frozen else 4e-4 if settings.random_init else 5e-5
    if head_rate is None:
        head_rate = rate if settings.frozen else max(rate, 5e-4)
    return dataclasses.replace(settings, epochs=epochs, learning_rate=rate, head_learning_rate=head_rate)


def train(
    model: RelationModel, examples: Sequence[Example], dev_f1: Callable[[], float], settings: FinetuneSettings
) -> tuple[int, list[dict[str, Any]]]:
    """Returns the best epoch, and each epoch's figures. `settings` have been through `with_schedule`."""
    assert settings.epochs is not None
    starts = range(0, len(examples), settings.batch_size)
    optimizer, scheduler = _optimizer(model, settings, settings.epochs * len(starts))
    trained = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    order, shuffler = list(examples), random.Random(settings.seed)
    history: list[dict[str, Any]] = []
    best_epoch, best_weights = 0, []
    for epoch in range(1, settings.epochs + 1):
        model.train()
        shuffler.shuffle(order)
        began, total = time.monotonic(), 0.0
        progress = tqdm(starts, f"epoch {epoch}/{settings.epochs}", unit="batch", leave=False, disable=None)
        for step, start in enumerate(progress, 1):
            loss = _loss(model, order[start : start + settings.batch_size], settings)
            loss.backward()
            total += loss.item()
            if not torch.nn.utils.clip_grad_norm_(trained, 1.0).isfinite():
                raise UserError(f"training diverged at step {step} of epoch {epoch}; lower --learning-rate")
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()
            progress.set_postfix_str(f"loss {total / step:.3f}", refresh=False)
        seconds = time.monotonic() - began
        history.append({"epoch": epoch, "loss": total / len(starts), "dev_f1": dev_f1()})
        logger.info(
            "epoch %d/%d: loss %.3f, dev F1 %.2f, %.0f examples/s",
            *(epoch, settings.epochs, history[-1]["loss"], history[-1]["dev_f1"], len(examples) / seconds),
        )
        # Of equally good epochs the later wins: a small dev set ties often, and early ties are underfitted.
        if history[-1]["dev_f1"] >= max(row["dev_f1"] for row in history):
            best_epoch, best_weights = epoch, [parameter.detach().to("cpu", copy=True) for parameter in trained]
    with torch.no_grad():
        for parameter, weights in zip(trained, best_weights, strict=True):
            parameter.copy_(weights)
    return best_epoch, history


def _loss(model: RelationModel, batch: Sequence[Example], settings: FinetuneSettings) -> torch.Tensor:
    scores, losses = model(batch)
    labels = torch.tensor([model.card.labels.index(str(example.label)) for example in batch], device=scores.device)
    weights = {"consistency": settings.consistency_weight, "path": settings.path_weight}
    return F.cross_entropy(scores, labels) + sum(weights[name] * loss for name, loss in losses.items())


def _optimizer(
    model: RelationModel, settings: FinetuneSettings, steps: int
) -> tuple[torch.optim.AdamW, torch.optim.lr_scheduler.LambdaLR]:
    groups = [
        {
            "params": [each for each in part.parameters() if each.requires_grad and (each.dim() > 1) == is_matrix],
            "lr": rate,
            "weight_decay": settings.weight_decay * is_matrix,
        }
        for part, rate in [(model.vectors, settings.learning_rate), (model.head, settings.head_learning_rate)]
        for is_matrix in (True, False)
    ]
    optimizer = torch.optim.AdamW(groups, fused=True)
    warm = round(settings.warmup * steps)

    def share(step: int) -> float:
        return (step + 1) / warm if step < warm else (steps - step) / max(1, steps - warm)

    return optimizer, torch.optim.lr_scheduler.LambdaLR(optimizer, share)
