"""The parts that run `depmask pretrain` itself, on all the ranks."""

import json
from typing import Any

from depmask.experiments.check.site import Finding, Site, WrongResult
from depmask.pretrain.job import pretrain
from depmask.pretrain.metrics import METRICS
from depmask.pretrain.settings import PretrainSettings

_STEPS = 4
# As shares of the loss in fp32. In bf16, ZeRO rounds the weights too.
_TOLERANCES = {"fp32": 1e-3, "bf16": 3e-2}
# What the docs recommend. It adds frozen weights, two objectives and a pass without gradients. At a higher rate its
# heads diverge, which magnifies rounding.
_RECIPE = {"objective": "extraction", "held_out": 4, "head_learning_rate": 1e-3}
# Every batch holds the same four sentences, once for each rank, so the losses do not depend on the number of ranks.
_BY_HEART = {"zero_stage": 0, "steps": 8}
_MOST_LOSS_LEFT = 0.8  # a sound machine leaves 0.54


def zero(site: Site) -> Finding:
    """Require that pretraining learns, and that every ZeRO stage and precision gives the same losses."""
    first, *_, last = _losses(site, "by-heart", shards=site.one_batch, **_BY_HEART)
    if not last < _MOST_LOSS_LEFT * first:
        raise WrongResult(f"the loss on one repeated batch does not fall: it goes from {first:.3f} to {last:.3f}")
    reference = _losses(site, "zero-0-fp32", zero_stage=0, **_RECIPE)
    # Every rank must make the same runs, though their devices may differ.
    precisions = min(site.ranks.gather(site.precisions), key=len)
    worst = dict.fromkeys(precisions, 0.0)
    for stage, precision in [(stage, precision) for precision in precisions for stage in range(4)][1:]:
        losses = _losses(site, f"zero-{stage}-{precision}", zero_stage=stage, precision=precision, **_RECIPE)
        gap = _gap(losses, reference)
        if gap > _TOLERANCES[precision]:
            raise WrongResult(f"ZeRO stage {stage}'s losses in {precision} are {gap:.1%} off stage 0's in fp32")
        worst[precision] = max(worst[precision], gap)
    gaps = " and ".join(f"{gap:.0e} in {precision}" for precision, gap in worst.items())
    return Finding(f"the training and held-out losses of {_STEPS} steps under stages 0 to 3 agree to {gaps}")


def resume(site: Site) -> Finding:
    # This one run has the default loader, which on a GPU is a process of its own.
    unbroken = _losses(site, "unbroken", dropout=0.1, loader_workers=None)
    _losses(site, "resumed", dropout=0.1, steps=1)
    gap = _gap(_losses(site, "resumed", dropout=0.1), unbroken)
    if gap > _TOLERANCES["fp32"]:
        raise WrongResult(f"after resuming from a checkpoint, the losses are {gap:.1%} off an unbroken run's")
    return Finding(f"a run resumed from a checkpoint has an unbroken run's losses, to {gap:.0e}")


def _losses(site: Site, name: str, **changes: Any) -> list[float]:
    """Each step's, then any held-out ones, on every rank. The rate is constant, so a short run starts a longer one."""
    ranks, output = site.ranks, site.scratch / name
    settings: dict[str, Any] = {
        "shards": site.corpus,
        "encoder": site.encoder,
        "output": str(output),
        "device": site.settings.device,
        "timeout": site.settings.timeout,
        "max_order": 3,
        "steps": _STEPS,
        "batch_size": 4 * ranks.size,
        "precision": "fp32",
        "dropout": 0.0,
        "learning_rate": 1e-3,
        "head_learning_rate": 5e-3,
        "warmup": 0.0,
        "decay": "none",
        "held_out": 0,
        "log_every": 1,
        "loader_workers": 0,  # starting one takes far longer than these steps
        "peak_tflops": 1.0,  # or each run would spend time on measuring it
    }
    pretrain(PretrainSettings(**settings | changes))
    lines = (output / METRICS).read_text(encoding="utf-8").splitlines() if ranks.leads else []
    rows = [json.loads(line) for line in lines]
    return ranks.gather([row[key] for key in ("loss", "held_out_loss") for row in rows if key in row])[0]


def _gap(losses: list[float], reference: list[float]) -> float:
    return max(abs(loss / expected - 1) for loss, expected in zip(losses, reference, strict=True))
