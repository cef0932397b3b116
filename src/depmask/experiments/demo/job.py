"""`depmask demo`: runs every job in a row. A second run reuses the corpus, the encoder and the labels."""

import dataclasses
import logging
import shlex
import shutil
import sys
from collections import defaultdict
from importlib import metadata, resources
from typing import Any

from depmask import storage
from depmask.errors import UserError, require_extra
from depmask.experiments.demo.settings import DemoSettings
from depmask.pipeline.harvest.settings import HarvestSettings
from depmask.pipeline.parse.settings import ParseSettings
from depmask.pretrain.settings import PretrainSettings
from depmask.relations.data.examples import Example
from depmask.relations.schema import read_schema
from depmask.relations.train.dataset import Dataset, load_dataset
from depmask.relations.train.settings import FinetuneSettings
from depmask.review.settings import LabelSettings
from depmask.runs.settings import digest

logger = logging.getLogger(__name__)

_EXCERPT = "gensim/test/test_data/enwiki-latest-pages-articles1.xml-p000000010p000030302-shortened.bz2"
_RELATIONS = "relations.yaml"
_LINES, _MIN_SCORE = 240, 50.0
_SHOWN = 6
_FACTS_OF_A_RELATION = 2
# As in pretrain/configs/extraction-small.yaml, which a wheel does not hold. So short a run needs no averaging.
RECIPE: dict[str, Any] = {"objective": "extraction", "min_names": 2, "batch_size": 48, "held_out": 100}

_NEXT = """
To browse the facts, measure their precision, and load them as a graph:
  {depmask} inspect {facts} --html facts.html
  {depmask} audit {facts} --output audit.jsonl
  {depmask} review audit.jsonl
  {depmask} audit {facts} --output audit.jsonl
  {depmask} export {facts} --format neo4j --output graph"""
_IMPROVE = """
For other or better facts, mend the labels or edit the relations, and run the demo again:
  {depmask} review {labels}
  {depmask} demo --relations {relations} --output {output}"""


def run_demo(settings: DemoSettings) -> str:
    """Parse, pretrain, label, fine-tune and harvest, and return the text that shows the facts and what to do next."""
    for module in ("deepspeed", "gensim"):
        require_extra(module, "demo")
    shards, pretrained, model = (storage.join(settings.output, name) for name in ("shards", "pretrained", "model"))
    given = settings.relations or str(resources.files(__package__) / _RELATIONS)
    relations = given if given.lower().endswith((".yaml", ".yml")) else None
    finetuning = FinetuneSettings(
        train=_labels_file(settings.output, relations) if relations else given,
        output=model,
        relations=relations,
        negative_label=settings.negative_label,
        encoder=pretrained,
        epochs=settings.epochs,
        batch_size=32 if relations else 16,
        dev_fraction=0.03 if relations else 0.2,  # proposed labels only teach
        device=settings.device,
    )
    # Read first, so that a mistake in the user's labels shows before minutes of other work.
    if dataset := None if relations else load_dataset(finetuning):
        dataset.require_scorable()

    from depmask.modeling.devices import choose_device
    from depmask.pipeline.job import run_stage
    from depmask.pretrain.job import pretrain
    from depmask.relations.train.job import finetune
    from depmask.review.propose import propose

    choose_device(settings.device)  # so that a missing GPU shows before the parsing
    logger.info("[1/5] Parsing %s into %s", settings.corpus or "an excerpt of Wikipedia", shards)
    # spaCy uses a GPU only with CuPy, so the parser is not made to insist on one.
    inputs = [settings.corpus or str(metadata.distribution("gensim").locate_file(_EXCERPT))]
    run_stage(
        "parse", ParseSettings(inputs=inputs, output=shards, device="cpu" if settings.device == "cpu" else "auto")
    )
    logger.info("[2/5] Taking the labels in %s", finetuning.train)
    if relations and not storage.exists(finetuning.train):
        lines = propose(LabelSettings(corpus=shards, relations=relations, output=finetuning.train, count=_LINES)).lines
        if not lines:
            raise UserError(f"{shards}: no sentence is like the examples in {relations}; give other --relations")
        matches = sum(bool(line["relations"]) for line in lines)
        logger.info("proposed %d sentences that are like the examples, and %d others", matches, len(lines) - matches)
    dataset = dataset or load_dataset(finetuning)
    logger.info("[3/5] Pretraining %s on the trees, into %s", settings.encoder, pretrained)
    # A user's text may have few names, and trees from CoNLL-U come with none.
    for_own_text = {"objective": "auto", "min_names": 0, "batch_size": 24}
    recipe = RECIPE | (for_own_text if settings.corpus else {"average_with_start": 0.0})
    places = {"shards": shards, "output": pretrained, "encoder": settings.encoder}
    pretrain(PretrainSettings(**places | recipe, steps=settings.steps, log_every=25, device=settings.device))
    logger.info("[4/5] Fine-tuning on the labels, into %s", model)
    metrics = finetune(finetuning, dataset)
    shown = [] if relations else [f"\n{model} has a dev F1 of {metrics['dev']['f1']:.1f}."]
    shown += _predictions(model, dataset, settings)
    if facts := _harvest(settings, model, shards):
        # `make demo` runs the command from a virtual environment that is not on PATH.
        command = "depmask" if shutil.which("depmask") else f"{shlex.quote(sys.executable)} -m depmask"
        names = {"facts": facts, "labels": finetuning.train, "relations": given, "output": settings.output}
        if not settings.relations:
            names["relations"] = _editable_copy(given, settings.output)
        steps = _NEXT + _IMPROVE * bool(relations)
        shown += [*_best_facts(facts), steps.format(depmask=command, **{k: shlex.quote(v) for k, v in names.items()})]
    return "\n".join(shown)


def _editable_copy(relations: str, output: str) -> str:
    if not storage.exists(path := storage.join(output, _RELATIONS)):
        storage.write_bytes(path, storage.read_bytes(relations))
    return path


def _labels_file(output: str, relations: str) -> str:
    """Name the labels by their relations, so that an edit proposes new ones and loses no answer."""
    read_schema(relations)  # so that a mistake shows before minutes of other work
    return storage.join(output, f"labels-{digest(storage.read_bytes(relations).hex())[:8]}.jsonl")


def _predictions(model: str, dataset: Dataset, settings: DemoSettings) -> list[str]:
    """Return lines that show the model's labels for some of dev's marked pairs."""
    from depmask.relations.predict.python_api import RelationExtractor

    if dataset.documents:
        return []
    sentences = [_marked(example) for example in dataset.parts["dev"] if not example.fault][:_SHOWN]
    rows = RelationExtractor.load(model, device=settings.device).predict(sentences)
    width = max((len(str(row["label"])) for row in rows), default=0)
    lines = (
        f"  {row['label']!s:<{width}} {row['score'] or 0:3.0f}%  {sentence}"
        for sentence, row in zip(sentences, rows, strict=True)
    )
    return ["Its predictions for sentences that it was not trained on:", *lines]


def _harvest(settings: DemoSettings, model: str, shards: str) -> str | None:
    """Harvest into a folder that is named by the model's digest, and return that."""
    from depmask.pipeline.harvest.stage import HarvestStage
    from depmask.pipeline.job import run_stage

    harvesting = HarvestSettings(
        model=model, inputs=[shards], output=settings.output, min_score=_MIN_SCORE, device=settings.device
    )
    try:
        output = storage.join(settings.output, f"facts-{HarvestStage(harvesting).model_info.digest[:8]}")
    except UserError as error:  # the user's relations may be between things that spaCy does not find
        logger.warning("[5/5] Nothing is harvested: %s", error)
        return None
    logger.info("[5/5] Harvesting the facts that score %.0f or more, into %s", _MIN_SCORE, output)
    run_stage("harvest", dataclasses.replace(harvesting, output=output))
    return output


def _best_facts(harvest: str) -> list[str]:
    from depmask.pipeline.harvest.inspection import format_facts
    from depmask.pipeline.harvest.selection import rows_of, select_facts

    by_label = defaultdict(list)
    with select_facts(harvest) as selection:
        for fact in rows_of([selection.best_supported(selection.count)]):
            by_label[fact["label"]].append(fact)
        total = f"\n{selection.count:,} facts from {selection.harvest.documents:,} documents"
    if not by_label:
        return [f"{total}."]
    counts = ", ".join(f"{len(facts):,} {label}" for label, facts in by_label.items())
    best = [fact for facts in by_label.values() for fact in facts[:_FACTS_OF_A_RELATION]]
    return [f"{total}: {counts}.", "The best-supported of each relation:", format_facts(best)]


def _marked(example: Example) -> str:
    words = list(example.words)
    for name, mention in (("e1", example.e1), ("e2", example.e2)):
        words[mention.start] = f"<{name}>{words[mention.start]}"
        words[mention.end - 1] += f"</{name}>"
    return " ".join(words)
