"""The commands, flags, config keys, defaults and Python names that the newest release's user docs show."""

import inspect
import json
import shlex
from pathlib import Path

import pytest
import yaml

import depmask
from tests.release.recordings import NEWEST, RECORDED, holds

COMMANDS = RECORDED[NEWEST]["commands"]
# These defaults decide no result that a user keeps.
FREE_DEFAULTS = {
    *("retries", "timeout", "workers", "log_every", "checkpoint_minutes", "keep_checkpoints"),
    *("demo.encoder", "demo.steps", "predict.batch_size"),
}
# Each of these has its upgrade step in CHANGELOG.md.
CHANGED_DEFAULTS = {"finetune.head", "pretrain.objective"}
CHANGED_DEFAULTS |= {f"pretrain.{name}" for name in ("average_with_start", "max_order", "scorer", "connection_loss")}
CHANGED_DEFAULTS |= {f"pretrain.{name}" for name in ("freeze_embeddings", "learning_rate", "head_learning_rate")}


@pytest.fixture
def settings(run):
    """The settings that a command would run with."""
    return lambda command, *arguments: yaml.safe_load(run(command, *arguments, "--print_config").out)


def shown(command, values):
    """`--print_config` checks the keys and flags of positional arguments, but does not print their values."""
    return {name: value for name, value in values.items() if "positional" not in COMMANDS[command][name]}


def as_flag(name, entry, value):
    flag = name.replace("_", "-")
    if "switch" in entry:
        return [f"--{flag}" if value else f"--no-{flag}"]
    words = value if isinstance(value, list) else [value]
    return [f"--{flag}", *(word if isinstance(word, str) else json.dumps(word) for word in words)]


def test_the_commands_are_listed(run):
    listed = {line.split()[0] for line in run("--help").out.splitlines() if line.startswith("  ")}
    assert listed >= COMMANDS.keys()
    assert run("--version").out == f"{depmask.__version__}\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_flags_and_config_keys_take_their_values(command, settings, tmp_path):
    entries = COMMANDS[command]
    for turn in range(max(len(entry["values"]) for entry in entries.values())):
        values = {name: entry["values"][turn % len(entry["values"])] for name, entry in entries.items()}
        (tmp_path / "config.yaml").write_text(yaml.safe_dump(values))
        holds(settings(command, "--config", tmp_path / "config.yaml"), shown(command, values), within=0)
        flags = [word for name, value in values.items() for word in as_flag(name, entries[name], value)]
        if "date" in values:  # a number in YAML, but text as a flag
            values["date"] = str(values["date"])
        holds(settings(command, *flags), shown(command, values), within=0)


@pytest.mark.parametrize("command", COMMANDS)
def test_defaults_that_decide_results_stand(command, settings):
    defaults = {
        name: entry["default"]
        for name, entry in COMMANDS[command].items()
        if "default" in entry and not {name, f"{command}.{name}"} & (FREE_DEFAULTS | CHANGED_DEFAULTS)
    }
    holds(settings(command), shown(command, defaults), within=0)


@pytest.mark.slow
@pytest.mark.usefixtures("writing")
def test_the_documented_commands_are_taken(recorded, settings):
    """With today's configs, which must be where the docs said."""
    for folder in ("pipelines", "pretrain", "finetune"):
        Path(folder).symlink_to(Path(__file__).parents[2] / folder)
    assert len(recorded["documented"]) > 50
    for line in recorded["documented"]:
        line = line.replace("runs/mine/finetune/KEY", str(next(Path("study/finetune").iterdir())))
        assert settings(*shlex.split(line)), line


@pytest.mark.parametrize("command", ["parse", "harvest"])
def test_beam_jobs_take_their_own_flags_and_beams(command, settings):
    assert settings(command, "--estimate", "--runner=DirectRunner", "--direct_num_workers=2")["estimate"]


@pytest.mark.usefixtures("writing")
def test_download_takes_its_source_as_an_argument(run):
    assert "gutenberg" in run("download gutenberg --output dumps", status=[1]).err


def test_the_deepspeed_launchers_flag_is_taken(settings):
    assert settings("pretrain", "--local_rank=3")["local_rank"] == 3


@pytest.mark.usefixtures("writing")
def test_heads_formats_parsers_and_objectives_keep_their_names(recorded, run):
    """A name that is known gets as far as the input, which is missing."""
    names = recorded["names"]
    finetune = "finetune --train absent.file --encoder encoder --output out"
    commands = [f"{finetune} --head {name}" for name in names["head"]]
    commands += [f"{finetune} --format {name}" for name in names["format"]]
    commands += [f"predict models/static absent.file --format {name}" for name in names["format"]]
    commands += [f"parse absent.file --output out --parser {name}" for name in names["parser"]]
    commands += [f"pretrain --shards absent.file --output out --objective {name}" for name in names["objective"]]
    for command in commands:
        assert "absent.file" in run(command, status=[1]).err, command


@pytest.mark.usefixtures("reading")
@pytest.mark.parametrize(
    ("command", "folder"),
    [
        ("parse", "pipelines/configs"),
        ("harvest", "pipelines/configs/harvest"),
        ("pretrain", "pretrain/configs"),
        ("finetune", "finetune/configs"),
    ],
)
def test_shipped_configs_load(command, folder, settings):
    configs = list(Path("shipped", folder).glob("*.yaml"))
    assert len(configs) >= 3
    for path in [*configs, Path("shipped/k8s/example", command, "settings.yaml")]:
        now, values = settings(command, "--config", path), shown(command, yaml.safe_load(path.read_bytes()))
        # Only their names, since the release too reads Flink's "1.20" as a number, and mends it later.
        assert now.get("beam", {}).keys() == values.pop("beam", {}).keys()
        holds(now, values, within=0, place=str(path))


@pytest.mark.usefixtures("writing")
@pytest.mark.parametrize("release", RECORDED)
def test_shipped_and_stored_finetuning_settings_pass_the_checks(run):
    paths = [*Path("shipped/finetune/configs").iterdir(), *Path("models").glob("*/settings.yaml")]
    assert len(paths) == 15
    for path in paths:
        assert "absent.file" in run("finetune --train absent.file --output out --config", path, status=[1]).err, path


@pytest.mark.usefixtures("writing")
def test_shipped_studies_load(run):
    """The whole grid is checked before the data, which is missing."""
    paths = list(Path("shipped/studies").iterdir())
    assert len(paths) == 17
    for path in paths:
        values = [f"{name}=absent-{name}" for name in yaml.safe_load(path.read_bytes())["variables"]]
        error = run("study", path, "--output", "out", "--dry-run", "--set", *values, status=[1]).err
        assert "absent-" in error, path
        assert path.name not in error


def test_python_names_and_arguments_stand(recorded):
    assert set(depmask.__all__) >= set(recorded["python"]["names"])
    for name, released in recorded["python"]["signatures"].items():
        owner, _, method = name.partition(".")
        function = getattr(getattr(depmask, owner), method) if method else getattr(depmask, owner)
        now = dict(inspect.signature(function).parameters)
        for place, (argument, kind, default) in enumerate(released):
            assert repr(now[argument].default) == default, (name, argument)
            assert now[argument].kind.name in (kind, "POSITIONAL_OR_KEYWORD"), (name, argument)
            assert kind == "KEYWORD_ONLY" or list(now)[place] == argument, (name, argument)
        added = [now[argument] for argument in now.keys() - {argument for argument, _, _ in released}]
        assert all(each.default is not each.empty for each in added), name
