"""The tasks of a study and the keys that name their folders. Tasks with the same key are one task."""

import dataclasses
import functools
import hashlib
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from depmask import storage
from depmask.errors import UserError
from depmask.experiments.study.spec import DATA_SETTINGS, Benchmark, Candidate, Row, Study
from depmask.experiments.study.tasks import (
    FinetuneTask,
    PretrainTask,
    ProbeTask,
    ShapeTask,
    Task,
    WordMapTask,
    dev_scores,
)
from depmask.pretrain.settings import PretrainSettings, ProbeSettings
from depmask.relations.train.settings import BASE_RATE, FinetuneSettings, pools_well
from depmask.runs.settings import DeviceChoice, Role, digest, first_defaults, identity, values_of
from depmask.text.files import change_stamp, find_files

AnyTask = TypeVar("AnyTask", bound=Task)


class Corpus(NamedTuple):
    """The shards that a study pretrains on, and a digest of their content."""

    shards: str = ""
    key: str = "not parsed yet"
    label_scheme: str = "ud"
    has_entities: bool = True


class TaskGraph:
    """All of a row's candidates run at the first seed. Only the best on dev runs at the other seeds and on curves."""

    def __init__(
        self,
        study: Study,
        rows: list[Row],
        benchmarks: dict[str, Benchmark],
        corpus: Corpus,
        output: Path,
        device: DeviceChoice,
    ) -> None:
        self.study, self.rows, self.benchmarks, self.output = study, rows, benchmarks, output
        self.curve_seeds = study.seeds[: study.curve_seeds]
        self._corpus = corpus
        self._device: dict[str, Any] = {} if device == "auto" else {"device": device}
        # A grid names the same few models in every task.
        self._content_key, self._pools_well = functools.cache(content_key), functools.cache(pools_well)
        self._widths: dict[str, int | None] = {}
        self._tasks: dict[Path, Task] = {}
        self.trials = {row: [self.finetuning(row, each, study.seeds[0]) for each in row.candidates] for row in rows}
        # A pretraining run must know every step that it is to export before it starts.
        for row, seed in itertools.product(rows, self.curve_seeds):
            for candidate in row.candidates:
                if run := self.pretraining(row, candidate, seed):
                    run.export_steps.update(study.methods[row.method].curve)

    def best(self, row: Row) -> Candidate:
        """Return the candidate with the best dev F1 so far, or the first if none has finished."""
        if len(row.candidates) == 1:
            return row.candidates[0]
        finished = dev_scores(self.trials[row])
        scores = [finished.get(task, -1) for task in self.trials[row]]
        return row.candidates[scores.index(max(scores))]

    def finished(self, row: Row, seeds: list[int] | None = None) -> list[FinetuneTask]:
        """Return the finished runs of the row's best candidate, by default at all seeds."""
        tasks = [self.finetuning(row, self.best(row), seed) for seed in seeds or self.study.seeds]
        return [task for task in tasks if task.is_done()]

    def pending(self, has_ended: Callable[[Task], bool] = lambda task: True) -> list[Task]:
        """Return the tasks left to run, each after its parent, and a whole table before the next seed's.

        A row that searches has only its trials here until `has_ended` holds for them all.
        """
        trials = self.trials.items()
        picks = {row: self.best(row) for row, tasks in trials if len(tasks) == 1 or all(map(has_ended, tasks))}
        tasks: list[Task | None] = [*itertools.chain(*self.trials.values())]
        for seed in self.study.seeds:
            tasks += [self.finetuning(row, candidate, seed) for row, candidate in picks.items()]
            for row, candidate in picks.items():
                if seed in self.curve_seeds:
                    tasks += [self.finetuning(row, candidate, seed, step) for step in self.curve_steps(row)]
                if seed == self.study.seeds[0]:
                    tasks += [*self.probes(row, candidate).values(), self.word_map(row, candidate)]
        return list(dict.fromkeys(each for task in tasks for each in _unfinished_chain(task)))

    def curve_steps(self, row: Row) -> list[int | None]:
        """Return the pretraining steps of the row's curve. None is the last step."""
        return [*sorted(set(self.study.methods[row.method].curve)), None]

    def finetuning(self, row: Row, candidate: Candidate, seed: int, step: int | None = None) -> FinetuneTask:
        """Return the run that fine-tunes the candidate's encoder as it was after `step` of pretraining."""
        data = self.benchmarks[row.dataset]
        settings = dataclasses.replace(candidate.finetune, seed=seed, train_examples=row.train_examples, **self._device)
        settings, overrides = self._apart_from_older_defaults(settings, candidate, data)
        overrides |= dict.fromkeys(DATA_SETTINGS) | {"train": data.key, "test": data.part}
        parent: Task | None
        if parent := self.pretraining(row, candidate, seed):
            settings = dataclasses.replace(settings, encoder=str(parent.encoder(step)), random_init=False)
            overrides["encoder"] = [parent.folder.name, step]
        elif parent := self._shaping(row, candidate):
            settings = dataclasses.replace(settings, encoder=str(parent.folder))
            overrides["encoder"] = parent.folder.name
        name = _name(f"{row.model} on {row.table}", candidate.choices | {"step": step, "seed": seed})
        key = settings_key(settings, overrides, self._content_key)
        return self._task(FinetuneTask, key, name=name, parent=parent, settings=settings, part=data.part)

    def pretraining(self, row: Row, candidate: Candidate, seed: int) -> PretrainTask | None:
        """Return the candidate's pretraining run, if it has one."""
        if not (settings := self._settled_pretraining(candidate)):
            return None
        settings = dataclasses.replace(settings, shards=self._corpus.shards, **self._device)
        overrides = {"shards": self._corpus.key}
        shown = {key: value for key, value in candidate.choices.items() if key.startswith("pretrain.")}
        if self.study.pretrain_each_seed:
            settings, shown["seed"] = dataclasses.replace(settings, seed=seed), seed
        if parent := self._shaping(row, candidate):
            settings = dataclasses.replace(settings, encoder=str(parent.folder))
            overrides["encoder"] = parent.folder.name
        key = settings_key(settings, overrides, self._content_key)
        return self._task(PretrainTask, key, name=_name(row.model, shown), parent=parent, settings=settings)

    def probes(self, row: Row, candidate: Candidate) -> dict[int | None, ProbeTask]:
        """Return the runs that score the dependency head on the study's treebank, by pretraining step."""
        run, treebank = self.pretraining(row, candidate, self.study.seeds[0]), self.study.treebank
        if not run or not treebank or "dependencies" not in run.settings.objectives:
            return {}
        probes = {}
        for step in self.curve_steps(row):
            key, name = digest([run.folder.name, step, self._content_key(treebank)]), _name(run.name, {"step": step})
            settings = ProbeSettings(pretrain_dir=str(run.encoder(step)), trees=treebank, device=run.settings.device)
            probes[step] = self._task(ProbeTask, key, name=name, parent=run, settings=settings)
        return probes

    def word_map(self, row: Row, candidate: Candidate) -> WordMapTask | None:
        """Return the run that maps the pretrained encoder's word vectors, if the method asks for one."""
        run, asked = self.pretraining(row, candidate, self.study.seeds[0]), self.study.methods[row.method].word_map
        if not run or not asked:
            return None
        words = [] if asked is True else asked
        return self._task(WordMapTask, digest([run.folder.name, words]), name=run.name, parent=run, words=words)

    def _settled_pretraining(self, candidate: Candidate) -> PretrainSettings | None:
        def read_width() -> int:
            if width := self._width(candidate):
                return width
            raise UserError(
                f"{candidate.finetune.encoder}: cannot read this encoder's config, whose width sets pretraining's "
                "rate; check its name and the network, or give `learning_rate` under `pretrain`"
            )

        corpus = self._corpus
        return candidate.pretrain and candidate.pretrain.settled(corpus.label_scheme, corpus.has_entities, read_width)

    def _shaping(self, row: Row, candidate: Candidate) -> ShapeTask | None:
        encoder = candidate.finetune.encoder
        if not candidate.shape or not encoder:
            return None
        key = digest([self._content_key(encoder), candidate.shape])
        return self._task(ShapeTask, key, name=row.encoder, encoder=encoder, shape=candidate.shape)

    def _task(self, kind: type[AnyTask], key: str, **values: Any) -> AnyTask:
        folder = self.output / kind.kind / key
        return cast(AnyTask, self._tasks.setdefault(folder, kind(folder=folder, **values)))

    def _apart_from_older_defaults(
        self, settings: FinetuneSettings, candidate: Candidate, data: Benchmark
    ) -> tuple[FinetuneSettings, dict[str, Any]]:
        """Return settings and overrides whose key is not that of a result which an older default gave."""
        # `mentions: auto` once meant pooling for every encoder.
        if pretrain := self._settled_pretraining(candidate):
            pools = "paths" in pretrain.objectives or pretrain.random_init
        else:
            pools = self._pools_well(str(settings.encoder))
        markers = functools.partial(settings.uses_markers, has_documents=data.has_documents, has_types=data.has_types)
        if markers(pools_well=pools) != markers(pools_well=True):
            settings = dataclasses.replace(settings, mentions="markers")
        # `head: auto` chooses as the first default did, which gave documents span-pair even if biaffine was named.
        was_overruled = settings.head == "biaffine" and data.has_documents and settings.mentions == "auto"
        overrides: dict[str, Any] = {}
        overrides["head"] = settings.head if was_overruled or settings.head not in ("auto", "biaffine") else None
        # On an encoder with heads of its own, `auto` means those.
        if pretrain.objective == "extraction" if pretrain else settings.heads_folder:
            overrides["head"] = settings.head
        # A small encoder's rate was once `BASE_RATE` too. One that is out of reach counts as small, so none is stale.
        is_random = settings.random_init and not candidate.pretrain
        if settings.learning_rate is None and not settings.frozen and not is_random:
            rate = dataclasses.replace(settings, random_init=False).rate_for(self._width(candidate) or 0)
            overrides["learning_rate"] = None if rate == BASE_RATE else rate
        return settings, overrides

    def _width(self, candidate: Candidate) -> int | None:
        from depmask.modeling.encoder import encoder_width

        encoder = str(candidate.finetune.encoder)
        if (key := digest([encoder, candidate.shape])) not in self._widths:
            self._widths[key] = encoder_width(encoder, candidate.shape)
        return self._widths[key]


def content_key(name: str) -> str:
    """Return a digest of a local file's or folder's content, or of a store's stamps. A model's name is its own key."""
    # Of a pretraining output, only the encoder counts.
    if not storage.is_local(name):
        encoder = storage.join(name, "encoder")
        return digest(list(map(change_stamp, find_files([encoder if storage.exists(encoder) else name]))))
    path = Path(name, "encoder") if Path(name, "encoder").is_dir() else Path(name)
    visible = (file for file in sorted(path.rglob("*")) if "/." not in f"/{file.relative_to(path)}")
    checksums = []
    for file in filter(Path.is_file, [path, *visible]):
        with file.open("rb") as stream:
            checksums.append(hashlib.file_digest(stream, "sha256").hexdigest())
    return digest(checksums) if checksums else name


def settings_key(settings: Any, overrides: dict[str, Any], key_of: Callable[[str], str] = content_key) -> str:
    """Return a digest of what decides a run's result. `overrides` replace settings, and None leaves one out."""
    defaults = first_defaults(settings)
    files = {
        name: key_of(value) if isinstance(value, str) else value
        for name, value in values_of(settings, Role.FILE).items()
        if value != defaults[name] and name not in overrides
    }
    return digest(identity(settings, **files, **overrides))


def _unfinished_chain(task: Task | None) -> list[Task]:
    return [] if task is None or task.is_done() else [*_unfinished_chain(task.parent), task]


def _name(model: str, values: dict[str, Any]) -> str:
    return ", ".join([model, *(f"{key} {value}" for key, value in values.items() if value is not None)])
