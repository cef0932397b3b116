"""Sets a pretraining run up, fresh or resumed, and runs it."""

import contextlib
import dataclasses
import logging
import math
import time
from typing import Any

import torch
from tqdm import tqdm

from depmask.errors import UserError
from depmask.modeling.dependency_model import HeadsConfig
from depmask.modeling.devices import describe_device, keep_freed_memory
from depmask.modeling.encoder import ENCODER_FOLDER, WordEncoder, encoder_width
from depmask.pretrain.data.loader import Loader
from depmask.pretrain.data.plan import require_dealable
from depmask.pretrain.data.reading import CorpusReader, type_names
from depmask.pretrain.estimate import estimate
from depmask.pretrain.model import PretrainingModel
from depmask.pretrain.objectives import objective_class
from depmask.pretrain.objectives.base import Sample, Vocabularies
from depmask.pretrain.output import PretrainDir, run_record
from depmask.pretrain.settings import PretrainSettings
from depmask.pretrain.trainer import Trainer
from depmask.pretrain.zero.engine import Engine
from depmask.pretrain.zero.ranks import Ranks
from depmask.pretrain.zero.state import restore_state, state_shapes

logger = logging.getLogger(__name__)

# Sentences of 33 subwords. With fewer, launching the kernels takes longer than running them.
_FILLS_A_GPU = 128
_MANY_PASSES, _ENOUGH_PASSES = 10, 3


def pretrain(settings: PretrainSettings) -> dict[str, Any] | None:
    """Run or resume a pretraining job. Every rank calls this.

    Args:
        settings: the same on every rank.

    Returns:
        On rank 0, the encoder's folder with the run's scores and speed; on the others, None.
    """
    began = time.monotonic()
    with Ranks(settings.timeout, settings.device) as ranks, contextlib.ExitStack() as claims:
        summary = _pretrain(settings, ranks, claims, began)
    return summary if ranks.leads else None


def _pretrain(settings: PretrainSettings, ranks: Ranks, claims: contextlib.ExitStack, began: float) -> dict[str, Any]:
    with ranks.together():
        reader = open_corpus(settings, ranks.size)
        steps = settings.steps or math.ceil(reader.plan.sentences / settings.batch_size)
        asked, encoder = settings.objective, settings.encoder
        settings = settings.settled(
            reader.manifest.parser.label_scheme,
            bool(reader.manifest.entity_counts),
            lambda: encoder_width(encoder, {}) or WordEncoder.load(encoder).hidden_size,  # loading names any fault
        )
        if ranks.leads and (asked, settings.objective) == ("auto", "paths"):
            logger.warning("this corpus has no entities, so only the encoder learns; for the heads too, parse it again")
        settings = dataclasses.replace(settings, steps=steps, local_rank=None)
        if any(step > steps for step in settings.export_steps):
            raise UserError(f"--export-steps has {max(settings.export_steps)}, but the run has only {steps} steps")
        output, finished, checkpoint = PretrainDir(settings, run_record(settings, reader.manifest)), False, None
        # A finished run is not claimed, as its disk may be read-only.
        if ranks.leads and not settings.estimate and not (finished := output.is_finished()):
            claims.enter_context(output.claim())
            finished = output.is_finished()  # another run may have ended in between
            checkpoint = None if finished else output.find_checkpoint()
    found = (checkpoint.step, checkpoint.records.vocabularies) if checkpoint else (0, None)
    finished, (start_step, vocabularies) = ranks.gather((finished, found))[0]
    summary: dict[str, Any] = {"encoder": output.path(ENCODER_FOLDER), "steps": steps}
    if finished:
        logger.info("%s is already trained", summary["encoder"])
        return summary

    if ranks.device.type == "cpu":
        keep_freed_memory()
    with ranks.together():
        model = build_model(settings, reader, vocabularies)
    if ranks.leads:
        output.keep_starting_weights(model)
    engine = Engine(model, settings, ranks)
    loader = Loader(reader, model.batcher, range(start_step, steps), ranks.rank, ranks.size)
    _describe(engine, reader, settings)
    if not start_step and not settings.random_init:
        _warn_of_many_passes(steps, reader.plan.sentences / settings.batch_size)
    if settings.estimate:
        return estimate(settings, engine, loader, began)

    with ranks.together():
        if checkpoint:
            model.encoder.require_unedited(checkpoint.records.encoder_files, settings.encoder)
        if checkpoint and {key: value.shape for key, value in checkpoint.state.items()} != state_shapes(engine):
            raise UserError(f"{checkpoint.url} does not fit {settings.encoder}, which has changed since")
        if ranks.leads:
            output.begin_writing()
    if start_step:
        logger.info("resuming from step %d", start_step)
        restore_state(engine, checkpoint.state if checkpoint else {}, start_step)
    del checkpoint
    summary |= Trainer(settings, engine, loader, output).run()
    seconds, sentences = time.monotonic() - began, len(loader.steps) * settings.batch_size
    logger.info(
        "trained on %s sentences in %s, %.0f a second",
        f"{sentences:,}",
        tqdm.format_interval(seconds),
        sentences / seconds,
    )
    return summary | {"seconds": round(seconds, 1), "sentences_per_second": round(sentences / seconds, 1)}


def open_corpus(settings: PretrainSettings, world_size: int = 1) -> CorpusReader:
    """Open the shards, after checking that a batch can be dealt evenly to the ranks."""
    require_dealable(settings.batch_size, world_size, settings.accumulation_steps)
    return CorpusReader(settings.shards, settings.batch_size, settings.seed, settings.held_out)


def build_model(
    settings: PretrainSettings, reader: CorpusReader, vocabularies: Vocabularies | None = None
) -> PretrainingModel:
    """Load the encoder and put the objectives on it. A resumed run gives the `vocabularies` that it stored."""
    torch.manual_seed(settings.seed)
    encoder = WordEncoder.load(settings.encoder, random_init=settings.random_init, dropout=settings.dropout)
    encoder.language = reader.manifest.language
    encoder.model.get_input_embeddings().requires_grad_(not settings.freeze_embeddings)
    run = run_record(settings, reader.manifest)
    if vocabularies is None:
        vocabularies, sample = {}, Sample(reader.sample, reader.manifest, encoder.tokenizer, run)
        with reader.naming():
            for name in settings.objectives:
                vocabularies |= objective_class(name).vocabularies(sample)
    assert settings.max_order and settings.scorer and settings.connection_loss  # noqa: PT018 (`settled` fills them)
    config = HeadsConfig(
        types=type_names(reader.manifest, settings.max_order) if "dependencies" in settings.objectives else [],
        scorer=settings.scorer,
        connection_loss=settings.connection_loss,
        teacher=reader.manifest.parser,
        run=run,
        vocabularies=vocabularies,
    )
    return PretrainingModel(encoder, config, settings.objectives)


def _warn_of_many_passes(steps: int, steps_a_pass: float) -> None:
    if steps > _MANY_PASSES * steps_a_pass:
        logger.warning(
            "this run reads the corpus %.0f times, and may learn it by heart; --steps %d would read it %d times",
            *(steps / steps_a_pass, math.ceil(_ENOUGH_PASSES * steps_a_pass), _ENOUGH_PASSES),
        )


def _describe(engine: Engine, reader: CorpusReader, settings: PretrainSettings) -> None:
    ranks, sentences = engine.ranks, reader.plan.sentences
    logger.info(
        "%s sentences to learn %s from, %s held out; %d x %s, %s, ZeRO stage %d",
        *(f"{sentences:,}", " and ".join(settings.objectives), f"{reader.manifest.sentences - sentences:,}"),
        *(ranks.size, describe_device(ranks.device), str(engine.dtype).removeprefix("torch."), engine.zero_stage),
    )
    if ranks.device.type == "cuda" and (size := settings.micro_batch(ranks.size)) < _FILLS_A_GPU:
        logger.warning(
            "%d sentences at a time leave a GPU mostly idle; to fill it, give --batch-size %d or more, "
            "or see pretrain/configs/throughput.yaml",
            *(size, _FILLS_A_GPU * ranks.size * settings.accumulation_steps),
        )
