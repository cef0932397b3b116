"""Whole runs on one rank."""

import itertools
import json
import multiprocessing
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import transformers
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils._python_dispatch import TorchDispatchMode

from depmask.cli import main
from depmask.cli.arguments import parse_settings
from depmask.errors import UserError
from depmask.modeling.training import learning_rate_factor
from depmask.pretrain import job
from depmask.pretrain.settings import PretrainSettings
from depmask.pretrain.zero.engine import Engine, build_config
from depmask.shards.manifest import read_manifest
from depmask.syntax.trees import Tree
from tests.gpu_stand_ins import pretend_gpus
from tests.pretrain.toy import first_gradient_norm, flags_of, logged, mean_losses, model_and_batches, write_corpus
from tests.tiny_encoders import save_tiny_encoder

CONFIGS = Path(__file__).parents[2] / "pretrain" / "configs"


def test_deepspeed_trains_as_a_plain_torch_loop_does(short_run, reference):
    model, batches = model_and_batches(short_run["shards"], short_run["encoder"])
    optimizer = torch.optim.AdamW(
        {"params": [p], "lr": 1e-2 if name.startswith("heads") else 3e-3, "weight_decay": 0.01 * (p.ndim > 1)}
        for name, p in model.named_parameters()
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, [1, 1, 0.8, 0.6, 0.4, 0.2, 0].__getitem__)
    losses = []
    for batch in batches:
        loss = mean_losses(model, batch).sum()
        loss.backward()
        assert torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0) > 1
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        losses.append(loss.item())
    assert logged(reference) == pytest.approx(losses, rel=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [{"accumulation_steps": 4}, {"activation_checkpointing": True}, {"loader_workers": 2}, {"zero_stage": 3}],
    ids=str,
)
def test_how_a_step_is_computed_does_not_change_the_losses(train, reference, tmp_path, monkeypatch, changes):
    monkeypatch.setattr("os.fork", lambda: pytest.fail("a fork is not safe beside other libraries' threads"))
    assert logged(train(tmp_path, **changes)) == pytest.approx(logged(reference), rel=1e-5)


def test_recomputed_activations_use_the_same_dropout(train, tmp_path):
    recomputed = train(tmp_path / "recomputed", dropout=0.2, activation_checkpointing=True)
    assert logged(recomputed) == logged(train(tmp_path / "plain", dropout=0.2))


@pytest.mark.slow
def test_the_encoder_learns_and_loads_without_depmask(train, tiny_encoder, tmp_path):
    train(tmp_path, steps=120, log_every=20, eval_every=40, export_steps=[40], dropout=None, precision="auto")
    accuracy = logged(tmp_path, "held_out_uas")
    assert accuracy[0] < 40 < 80 < accuracy[-1]
    assert logged(tmp_path)[-1] < logged(tmp_path)[0] / 3
    assert logged(tmp_path, "step") == [1, 20, 40, 60, 80, 100, 120]

    folders = [tiny_encoder, tmp_path / "exports" / "step-00000040" / "encoder", tmp_path / "encoder"]
    loaded = [transformers.AutoModel.from_pretrained(folder, output_loading_info=True) for folder in folders]
    assert not any(report["missing_keys"] or report["unexpected_keys"] for _, report in loaded)
    inputs = transformers.AutoTokenizer.from_pretrained(folders[-1])("the cat", return_tensors="pt")
    vectors = [model(**inputs).last_hidden_state for model, _ in loaded]
    assert not any(torch.allclose(*pair, atol=1e-3) for pair in itertools.combinations(vectors, 2))
    assert "sentences_seen: 320" in (folders[1] / "README.md").read_text()
    assert {file.suffix for file in folders[-1].iterdir()} == {".json", ".md", ".safetensors"}

    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert [event.value for event in events.Scalars("loss")] == pytest.approx(logged(tmp_path))
    wanted = {"order3_loss", "held_out_order3_f1", "tokens_per_second", "mfu", "data_wait", "memory_gb"}
    assert wanted < set(events.Tags()["scalars"])


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["roberta", "modernbert", "xlnet"])
def test_other_architectures_train_from_random_weights(train, tmp_path, architecture):
    encoder = save_tiny_encoder(architecture, tmp_path / "start")
    (encoder / "model.safetensors").unlink()
    options = {"scorer": "biaffine", "connection_loss": "sigmoid", "activation_checkpointing": True, "zero_stage": 2}
    train(tmp_path / "run", encoder=str(encoder), random_init=True, steps=12, precision="bf16", **options)
    first, last = logged(tmp_path / "run", "held_out_loss")
    assert last < 0.8 * first
    model, report = transformers.AutoModel.from_pretrained(tmp_path / "run" / "encoder", output_loading_info=True)
    assert not report["missing_keys"]
    assert model.dtype == torch.float32


def test_sentences_past_the_length_limit_are_counted(train, tmp_path):
    chain = Tree(["cat"] * 300, [True] * 300, list(range(300)), ["nsubj"] * 300)
    corpus = write_corpus(tmp_path / "corpus", shards=1, documents=2, extra_trees=[chain])
    train(tmp_path / "run", shards=corpus, steps=None, batch_size=1)
    assert sum(logged(tmp_path / "run", "sentences_too_long")) == 1


def test_the_schedule():
    def factors(decay):
        return [learning_rate_factor(step, 6, 1 / 3, decay) for step in range(1, 7)]

    assert factors("linear") == [0.5, 1, 1, 0.75, 0.5, 0.25]
    assert factors("cosine") == pytest.approx([0.5, 1, 1, 0.8536, 0.5, 0.1464], abs=1e-4)
    assert factors("none") == [0.5, 1, 1, 1, 1, 1]


@pytest.mark.parametrize("zero_stage", [0, 3])
def test_mfu_is_six_operations_a_weight_and_token_over_the_peak(train, tmp_path, zero_stage):
    width, inner, layers = 32, 64, 2
    attention, feed_forward, norm = 4 * (width * width + width), 2 * width * inner + inner + width, 2 * width
    weights = layers * (attention + feed_forward + 2 * norm) + norm
    train(tmp_path, steps=2, peak_tflops=0.25, zero_stage=zero_stage)
    expected = [100 * 6 * weights * tokens / 0.25e12 for tokens in logged(tmp_path, "tokens_per_second")]
    assert logged(tmp_path, "mfu") == pytest.approx(expected, rel=1e-9)
    assert len(expected) == 2


def test_the_saved_settings_repeat_the_run(reference, tmp_path, capsys):
    main(["pretrain", "--output", str(tmp_path), "--config", str(reference / "settings.yaml")])
    assert json.loads(capsys.readouterr().out)["encoder"] == str(tmp_path / "encoder")
    torch.testing.assert_close(*(load_file(folder / "heads.safetensors") for folder in (tmp_path, reference)))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--shards=nowhere"], "nowhere: no _manifest.json"),
        (["--encoder=/no/such/encoder"], "no config.json here"),
        (["--max-ordre=2"], "--max-ordre"),
        (["--steps=0"], "--steps is 0"),
        (["--accumulation-steps=3"], "--batch-size 6 or 9"),
        (["--export-steps", "7"], "only 6 steps"),
        (["--deepspeed-config=missing.json"], "missing.json"),
    ],
)
def test_a_mistake_gives_one_line_and_no_output(short_run, tmp_path, capsys, flags, message):
    with pytest.raises(SystemExit, match="1"):
        main(["pretrain", *flags_of(short_run), f"--output={tmp_path / 'run'}", *flags])
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{", "not valid JSON"),
        ('{"train_batch_size": 4}', "set it with --batch-size"),
        ('{"zero_optimization": {"offload_optimizer": {"device": "cpu"}}}', "offload needs ZeRO"),
        ('{"zero_optimization": {"stage": 2, "ofload": true}}', "DeepSpeed refuses it.*ofload"),
    ],
)
def test_a_bad_deepspeed_config_is_named(train, tmp_path, content, message):
    (tmp_path / "own.json").write_text(content)
    with pytest.raises(UserError, match=rf"own\.json.*{message}"):
        train(tmp_path / "run", deepspeed_config=str(tmp_path / "own.json"))


@pytest.mark.parametrize("config", sorted(CONFIGS.glob("*.yaml")), ids=lambda path: path.name)
def test_shipped_configs_parse(config):
    settings = parse_settings("pretrain", PretrainSettings, ["--config", str(config), "--shards=a", "--output=b"])
    assert build_config(settings, 8, bf16=True)["train_batch_size"] % 8 == 0


def test_a_finished_run_is_left_alone(train, reference, tmp_path):
    output = shutil.copytree(reference, tmp_path / "run")
    before = {file: file.stat().st_mtime_ns for file in output.rglob("*")}
    train(output)
    for changes, message in [
        ({"seed": 1}, r"--seed 0 \(not 1\)"),
        ({"learning_rate": 1.0}, "--learning-rate 0.003"),
        ({"steps": 3}, "--steps 6"),
        ({"shards": write_corpus(tmp_path / "other", seed=1)}, "another corpus"),
    ]:
        with pytest.raises(UserError, match=message):
            train(output, **changes)
    assert {file: file.stat().st_mtime_ns for file in output.rglob("*")} == before


@pytest.mark.slow
def test_a_crash_leaves_no_loader_process_to_wait_for(train, tmp_path, monkeypatch):
    before = set(multiprocessing.active_children())
    monkeypatch.setattr("depmask.pretrain.zero.engine.Engine.step", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError) as crash:
        train(tmp_path, loader_workers=1, steps=500)
    assert crash.traceback  # which keeps the loader alive, as it would until Python's exit
    for child in set(multiprocessing.active_children()) - before:
        child.join(60)  # on a busy machine, the loader stops waiting before its worker has left
    assert set(multiprocessing.active_children()) == before


class Reads(TorchDispatchMode):
    """Counts the values that come from the gradients or the losses and are read on the host, as `.item()` does."""

    count = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        # Dropout's seed, a whole number, is drawn on the host.
        self.count += operator is torch.ops.aten._local_scalar_dense.default and args[0].dtype != torch.int64
        return operator(*args, **kwargs or {})


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("zero_stage", [0, 1, 2])
def test_a_step_does_not_wait_for_the_device(train, reference, tmp_path, monkeypatch, zero_stage, precision):
    from deepspeed.accelerator import get_accelerator

    step, reads = Engine.step, Reads()

    def watched(*arguments):
        with reads, monkeypatch.context() as patch:
            patch.setattr(get_accelerator(), "synchronize", lambda *_: torch.zeros(()).item())
            return step(*arguments)

    monkeypatch.setattr(Engine, "step", watched)
    assert len(logged(train(tmp_path, steps=2, zero_stage=zero_stage, precision=precision))) == 2
    assert reads.count == 0


@pytest.mark.parametrize("zero_stage", range(4))
def test_every_stage_clips_the_gradient_to_the_norm(train, tmp_path, zero_stage):
    train(tmp_path, steps=1, zero_stage=zero_stage, max_grad_norm=0.25, accumulation_steps=2)
    assert first_gradient_norm(tmp_path) == pytest.approx(0.25, rel=1e-3)


def settled(flags, kind, width=768):
    settings = parse_settings("pretrain", PretrainSettings, ["--shards=a", "--output=b", *flags])
    return settings.settled(*kind, lambda: width or pytest.fail("the encoder's config was read"))


@pytest.mark.parametrize(
    ("kind", "flags", "objective", "share"),
    [
        (("ud", True), [], "extraction", 0.3),
        (("ud", False), [], "paths", 0.4),
        (("clearnlp", False), ["--average-with-start=0"], "paths", 0),
        (("ud", True), ["--objective=paths"], "paths", 0),
        (("ud", True), ["--objective=extraction"], "extraction", 0.3),
        (("ud", True), ["--objective=extraction", "--average-with-start=0"], "extraction", 0),
        (("ud", True), ["--objective=extraction", "--random-init"], "extraction", 0),
        (("ud", True), ["--random-init"], "both", 0),
        (("ud", True), ["--max-order=2"], "dependencies", 0),
        (("unknown", True), [], "dependencies", 0),
    ],
)
def test_the_default_objective_is_the_best_that_the_corpus_allows(kind, flags, objective, share):
    settings = settled(flags, kind)
    assert (settings.objective, settings.average_with_start, settings.max_order) == (objective, share, 2)


@pytest.mark.parametrize(
    ("flags", "has_entities", "width", "recipe"),
    [
        ([], True, 384, (True, 0, 3e-4, 2e-3)),
        ([], True, 768, (True, 0, 1e-4, 2e-3)),
        ([], True, 1024, (True, 0, 5e-5, 2e-3)),
        ([], False, 384, (True, 0, 3e-4, 2e-3)),
        (["--objective=extraction"], True, 384, (True, 0, 3e-4, 2e-3)),
        (["--no-freeze-embeddings", "--dropout=0.1", "--learning-rate=0"], True, None, (False, 0.1, 0, 2e-3)),
        (["--freeze-embeddings", "false", "--head-learning-rate=0"], False, 384, (False, 0, 3e-4, 0)),
        # These keep what every release has given them, and need not read the encoder's config.
        (["--objective=paths"], True, None, (False, None, 5e-5, 1e-3)),
        (["--objective=dependencies", "--freeze-embeddings"], True, None, (True, None, 5e-5, 1e-3)),
        (["--random-init"], True, None, (False, None, 5e-5, 1e-3)),
        (["--random-init", "--objective=extraction"], True, None, (False, None, 5e-5, 1e-3)),
    ],
)
def test_the_recipe_is_the_default_and_flags_override_it(flags, has_entities, width, recipe):
    run = settled(flags, ("ud", has_entities), width)
    assert (run.freeze_embeddings, run.dropout, run.learning_rate, run.head_learning_rate) == recipe


def test_a_bare_run_trains_by_the_recipe_and_its_stored_settings_name_the_same_run(corpus, tiny_encoder, tmp_path):
    given = {"shards": corpus, "encoder": str(tiny_encoder), "steps": 2, "log_every": 1, "peak_tflops": 1.0}
    job.pretrain(PretrainSettings(**given, output=str(tmp_path), warmup=0.0, decay="none"))
    assert logged(tmp_path, "learning_rate") == [3e-4, 3e-4]
    start, trained = (load_file(each / "model.safetensors") for each in (tiny_encoder, tmp_path / "encoder"))
    for name, is_frozen in [("word_embeddings", True), ("position_embeddings", False)]:
        assert torch.equal(start[f"embeddings.{name}.weight"], trained[f"embeddings.{name}.weight"]) == is_frozen
    again = job.pretrain(parse_settings("pretrain", PretrainSettings, [f"--config={tmp_path / 'settings.yaml'}"]))
    assert "seconds" not in again


def test_an_encoder_whose_width_cannot_be_read_is_named_before_anything_is_written(corpus, tmp_path):
    with pytest.raises(UserError, match=r"absent: no config\.json here"):
        job.pretrain(PretrainSettings(shards=corpus, encoder=str(tmp_path / "absent"), output=str(tmp_path / "run")))
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("steps", "random_init", "warns"), [(10, False, False), (11, False, True), (11, True, False)])
def test_many_passes_over_a_small_corpus_are_pointed_out_at_the_start(
    train, tmp_path, caplog, steps, random_init, warns
):
    small = write_corpus(tmp_path / "small", shards=1, documents=2)
    whole = {"shards": small, "batch_size": read_manifest(small).sentences, "held_out": 0, "random_init": random_init}
    train(tmp_path / "run", steps=steps, **whole)
    assert (f"{steps} times, and may learn it by heart; --steps 3 would read it 3 times" in caplog.text) == warns
    caplog.clear()
    train(tmp_path / "run", steps=12, **whole)
    assert "by heart" not in caplog.text


def test_a_run_of_the_papers_objective_is_not_taken_for_one_of_the_default(train, tmp_path):
    train(tmp_path / "paper", steps=1, max_order=2)
    with pytest.raises(UserError, match=r"--objective dependencies \(not extraction\)"):
        train(tmp_path / "paper", steps=1, max_order=None)
    assert logged(train(tmp_path / "default", steps=1, max_order=None), "pair_shape_loss")


@pytest.mark.parametrize(
    ("device", "batch_size", "warns"), [("cuda", 32, True), ("cuda", 1024, False), ("cpu", 32, False)]
)
def test_a_batch_that_cannot_fill_a_gpu_is_pointed_out(short_run, monkeypatch, caplog, device, batch_size, warns):
    pretend_gpus(monkeypatch)
    settings = PretrainSettings(**short_run | {"output": "unused", "batch_size": batch_size})
    ranks = SimpleNamespace(size=8, device=torch.device(device))
    job._describe(SimpleNamespace(ranks=ranks, dtype=torch.bfloat16, zero_stage=1), job.open_corpus(settings), settings)
    assert ("--batch-size 1024 or more" in caplog.text) == warns
