import copy
import shutil
from collections import Counter

import pytest

from depmask import UserError, storage
from depmask.experiments.study.graph import content_key, settings_key
from depmask.relations.train.settings import FinetuneSettings
from depmask.runs.settings import digest
from tests.experiments.study.toy import graph_of, pretend_finished
from tests.pretrain.toy import write_corpus
from tests.relations.train.toy import toy_records, write_jsonl
from tests.relations.train.toy_documents import toy_documents


def folders(folder, study):
    return {task.folder.relative_to(folder) for task in graph_of(folder, study).pending()}


def kinds(paths):
    return Counter(path.parent.name for path in paths)


def test_rows_data_sets_and_seeds_share_a_pretraining_run_and_seeds_are_outermost(tmp_path, study):
    study["datasets"]["other"] = study["datasets"]["toy"] | {"split_seed": 1}
    study["methods"]["masked graph"] = study["methods"]["masked"] | {"head": "gcn", "curve": [2]}
    study["methods"]["plain again"] = {"head": "biaffine"}
    tasks = graph_of(tmp_path, study).pending()
    (run,) = [task for task in tasks if task.kind == "pretrain"]
    assert run.export_steps == {2}
    assert [task.settings.seed for task in tasks if task.kind == "finetune"] == [0] * 8 + [1] * 8
    assert all(tasks.index(task.parent) < tasks.index(task) for task in tasks if task.parent)

    tasks = graph_of(tmp_path, study | {"pretrain_each_seed": True, "curve_seeds": 1}).pending()
    runs = [task for task in tasks if task.kind == "pretrain"]
    assert [(run.settings.seed, run.export_steps) for run in runs] == [(0, {2}), (1, set())]


def test_an_edit_reruns_only_what_it_changes(tmp_path, study):
    before = folders(tmp_path, study)

    def new(section, **changes):
        return kinds(folders(tmp_path, study | {section: study[section] | changes}) - before)

    assert kinds(folders(tmp_path, study | {"seeds": [2, 1, 0]}) - before) == {"finetune": 2}
    assert new("methods", gcn={"head": "gcn"}) == {"finetune": 2}
    assert new("finetune", epochs=2) == {"finetune": 4}
    assert new("pretrain", steps=5) == {"pretrain": 1, "finetune": 2}
    assert new("methods", masked={"pretrain": {"max_order": 1}, "curve": [2]}) == {"finetune": 2}
    assert new("finetune", learning_rate="0.003", warmup=0.1, cache_dir="elsewhere") == {}
    assert new("pretrain", log_every=7, checkpoint_minutes=1) == {}
    assert folders(tmp_path, study | {"encoders": {"renamed": study["encoders"]["tiny"]}}) == before


def test_files_count_by_their_content_and_not_by_their_place(tmp_path, study, tiny_encoder, corpus):
    before = folders(tmp_path, study)
    moved = copy.deepcopy(study)
    encoder = shutil.copytree(tiny_encoder, tmp_path / "encoder")
    moved["encoders"]["tiny"]["encoder"] = str(encoder)
    moved["corpus"] = str(shutil.copytree(corpus, tmp_path / "corpus"))
    moved["datasets"]["toy"]["train"] = write_jsonl(tmp_path / "copy.jsonl", toy_records())
    assert folders(tmp_path, moved) == before

    write_corpus(tmp_path / "corpus", seed=1)
    assert kinds(folders(tmp_path, moved) - before) == {"pretrain": 1, "finetune": 2}
    (encoder / "model.safetensors").write_bytes(b"retrained")
    assert not folders(tmp_path, moved | {"corpus": corpus}) & before
    write_jsonl(tmp_path / "train.jsonl", [toy_records()[0] | {"label": "builds"}, *toy_records()[1:]])
    assert kinds(folders(tmp_path, study) - before) == {"finetune": 4}


def test_a_key_holds_only_what_was_set_so_that_new_settings_leave_it_alone():
    settings = FinetuneSettings(train="a", output="b", head="biaffine", epochs=3, seed=1)
    assert settings_key(settings, {"train": "examples", "dev": None}) == digest(
        {"train": "examples", "epochs": 3, "seed": 1}
    )


def test_the_best_on_dev_goes_on_to_the_other_seeds_once_all_trials_are_settled(tmp_path, study):
    study["methods"] = {"plain": {"warmup": [0.1, 0.2, 0.3]}}
    graph = graph_of(tmp_path, study)
    first, second, failed = graph.trials[graph.rows[0]]
    perfect = {example.id: example.label for example in graph.benchmarks["toy"].examples}
    pretend_finished(first, perfect, dev_f1=50)
    pretend_finished(second, {}, dev_f1=51)
    assert graph.pending(lambda trial: trial.is_done()) == [failed]
    _, later = graph.pending()
    assert (later.settings.warmup, later.settings.seed) == (0.2, 1)


def test_trials_are_compared_end_to_end_only_if_all_were_scored_so(tmp_path, study):
    study["methods"] = {"plain": {"warmup": [0.1, 0.2]}}
    graph = graph_of(tmp_path, study)
    first, second = graph.trials[graph.rows[0]]
    pretend_finished(first, dev_f1=60)
    pretend_finished(second, dev_f1=70, dev_end_to_end_f1=40)
    assert graph.best(graph.rows[0]).finetune.warmup == 0.2
    pretend_finished(first, dev_f1=60, dev_end_to_end_f1=45)
    assert graph.best(graph.rows[0]).finetune.warmup == 0.1


def test_a_shape_is_random_and_a_methods_own_encoder_is_not(tmp_path, study):
    study["encoders"]["tiny"]["shape"] = {"num_hidden_layers": 1}
    study["methods"]["ready"] = {"encoder": "someone/pretrained"}
    shaping, plain, run, masked, ready = graph_of(tmp_path, study | {"seeds": [0]}).pending()
    assert [(task.settings.encoder, task.settings.random_init) for task in (plain, run, masked, ready)] == [
        (str(shaping.folder), True),
        (str(shaping.folder), True),
        (str(run.folder), False),
        ("someone/pretrained", False),
    ]


def test_a_small_encoders_default_rate_does_not_reuse_results_of_the_older_default(tmp_path, study, monkeypatch):
    del study["finetune"]["learning_rate"]
    small = folders(tmp_path, study)
    monkeypatch.setattr("depmask.modeling.encoder.encoder_width", lambda *_: 768)
    base = folders(tmp_path, study)
    monkeypatch.setattr("depmask.modeling.encoder.encoder_width", lambda *_: None)
    assert folders(tmp_path, study) == small
    monkeypatch.setattr(
        "depmask.experiments.study.graph.settings_key",
        lambda settings, given, _: settings_key(
            settings, {key: given[key] for key in given.keys() - {"learning_rate"}}
        ),
    )
    assert folders(tmp_path, study) == base
    assert kinds(small - base) == {"finetune": 4}


def test_pretrainings_default_rate_follows_the_encoders_width_and_is_never_guessed(tmp_path, study, monkeypatch):
    study |= {"pretrain": {}, "methods": {"one": {"pretrain": {}}}}
    for width, rate in [(384, 3e-4), (1024, 5e-5)]:
        monkeypatch.setattr("depmask.modeling.encoder.encoder_width", lambda *_, width=width: width)
        assert graph_of(tmp_path, study).pending()[0].settings.learning_rate == rate
    monkeypatch.setattr("depmask.modeling.encoder.encoder_width", lambda *_: None)
    with pytest.raises(UserError, match="cannot read this encoder's config"):
        graph_of(tmp_path, study)


def test_results_of_the_first_defaults_are_not_taken_for_todays(tmp_path, study):
    def cell(**method):
        return graph_of(tmp_path, study | {"methods": {"one": method}, "seeds": [0]}).pending()[-1]

    assert cell().folder == cell(mentions="markers").folder
    assert cell(pretrain={"objective": "dependencies"}).settings.mentions == "markers"
    assert cell(pretrain={}).settings.mentions == "auto"
    assert cell(pretrain={}).folder == cell(pretrain={"objective": "extraction", "average_with_start": 0.3}).folder
    extraction = {"objective": "extraction"}
    assert cell(pretrain=extraction).folder != cell(pretrain=extraction, head="biaffine").folder
    study["datasets"]["toy"] = {"train": write_jsonl(tmp_path / "documents.jsonl", toy_documents()), "score_on": "dev"}
    assert cell().settings.mentions == "auto"
    assert cell().folder != cell(head="biaffine").folder


@pytest.mark.slow
def test_rows_that_would_split_the_data_unlike_are_refused(tmp_path, study, toy_model):
    study["datasets"]["toy"]["split_seed"] = 1
    with pytest.raises(UserError, match="an encoder was fine-tuned on some of it"):
        graph_of(tmp_path, study | {"methods": {"plain": None, "tuned": {"encoder": str(toy_model)}}})


def test_an_encoder_that_is_trained_again_at_one_url_gets_another_key(s3_bucket):
    keys = set()
    for name, content in [("encoder/model", b"1"), ("metrics.jsonl", b"1"), ("encoder/model", b"2")]:
        storage.write_bytes(f"{s3_bucket}/run/{name}", content)
        keys.add(content_key(f"{s3_bucket}/run"))
    assert len(keys) == 2
