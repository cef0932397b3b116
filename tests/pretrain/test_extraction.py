import json
import logging
import shutil

import pyarrow as pa
import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModel

from depmask.errors import UserError
from depmask.modeling.encoder import WordEncoder
from depmask.pretrain.objectives.extraction_targets import COLUMNS, rewritten
from depmask.relations.data.examples import Example, Mention
from depmask.relations.data.words import split_words
from depmask.relations.model.card import read_card
from depmask.relations.model.relation_model import RelationModel
from depmask.relations.train.settings import heads_folder
from depmask.shards.writer import to_table
from depmask.syntax.spans import Entity
from depmask.syntax.trees import Tree
from depmask.text.documents import Document
from tests.pretrain.toy import logged, mean_losses, model_and_batches
from tests.relations.train.toy import train_toy
from tests.relations.train.toy_documents import toy_documents, train_on_documents
from tests.tiny_encoders import save_tiny_encoder

WORDS = ("was", "the", "cat", "of", "the", "big", "river", "of", "Velm")
HEADS, LABELS = (
    [0, 3, 1, 7, 7, 7, 3, 9, 7],
    ["root", "det", "nsubj", "case", "det", "amod", "nmod:of", "case", "nmod:of"],
)
CHAIN = Tree(list(WORDS), [True] * 9, HEADS, LABELS, entities=[Entity(1, 3, "PER"), Entity(8, 9, "LOC")])
UNTRAINED = {"epochs": 1, "learning_rate": 0.0, "head_learning_rate": 0.0}


def rows_of(trees):
    return to_table([Document("", "", "", trees)]).select(COLUMNS).to_batches()[0]


@pytest.fixture(scope="module")
def pretrained(train, tmp_path_factory):
    output = tmp_path_factory.mktemp("extraction")
    return train(output, objective="extraction", steps=40, hide_words=0.02, average_with_start=0.0)


def test_the_losses_are_those_of_a_relation_models_own_calls_on_targets_written_out(corpus, tiny_encoder):
    model, _ = model_and_batches(corpus, tiny_encoder, objective="extraction")
    (_, head), vocabularies, batcher = model.objectives, model.config.vocabularies, model.batcher
    torch.nn.init.normal_(head.word_biases)
    batch = batcher.collate(pa.concat_batches([batcher.blanks(1), batcher.encode(rows_of([CHAIN] * 2), [0])]))
    cat, river, velm = Mention(2, 3, "PER"), Mention(5, 7), Mention(8, 9, "LOC")
    pairs = [
        (cat, river, "<nmod:of", ["of"], ["of"]),
        (cat, velm, "<nmod:of <nmod:of", ["of", "river"], ["of", "river"]),
        (river, velm, "<nmod:of", ["of"], ["of"]),
        (velm, cat, "nmod:of> nmod:of>", ["of", "river"], ["of", "river"]),
    ]
    ids = model.encoder.hf_tokenizer.convert_tokens_to_ids(vocabularies["path_words"])
    table = model.encoder.model.embeddings.word_embeddings.weight[ids]
    table = torch.stack([row / row.norm() for row in table - table.mean(0)])
    mention_losses, shape_losses, word_losses = [], [], []
    for vectors in model.encoder(batch.packed)[1:].unflatten(0, (2, -1))[:, 1:]:  # past the blank and the roots
        mention_losses.append(head.entity_head.loss(vectors, [WORDS], [[cat, river, velm]]) * len(WORDS) / 3)
        for e1, e2, shape, *ends in pairs:
            (scores,), _ = head.pair_head(vectors[None], [Example(id="", place="", words=WORDS, e1=e1, e2=e2)])
            shapes = vocabularies["pair_shapes"]
            shape_losses.append(-scores[: len(shapes)].log_softmax(0)[shapes.index(shape)])
            for query, words in zip(scores[len(shapes) :].chunk(2), ends, strict=True):
                chances = (table @ query + head.word_biases).log_softmax(0)
                word_losses += [-chances[vocabularies["path_words"].index(word)] for word in words]
    means = torch.stack([torch.stack(each).mean() for each in (mention_losses, shape_losses, word_losses)])
    torch.testing.assert_close(mean_losses(model, batch)[3:], means * torch.tensor([2, 1, 2]))


def test_a_parsers_words_are_split_as_a_relation_models_are():
    words = ["John", "F.", "Kay", "'s", "son", "(", "1879–1955", ")", "did", "n't", "\u200b"]
    labels = ["compound", "compound", "poss", "case", "nsubj", "punct", "appos", "punct", "root", "neg", "dep"]
    entities = [Entity(0, 3, "PER"), Entity(6, 7, "TIME")]
    tree = Tree(words, [True] * 11, [3, 3, 5, 3, 9, 7, 5, 7, 0, 9, 9], labels, entities=entities)
    _, row = rewritten(rows_of([CHAIN, tree]), 0).to_pylist()
    assert tuple(row["words"][:-1]) == split_words("John F. Kay's son (1879–1955) didn't", [])[0]
    assert row["heads"] == [4, 4, 2, 6, 4, 12, 8, 6, 8, 8, 8, 0, 12, 12]
    assert [word for word, label in zip(row["words"], row["deprels"], strict=True) if label == "goeswith"] == [
        ".",
        "–",
        "1955",
    ]
    assert row["entities"] == [{"start": 0, "end": 4, "type": "PER"}, {"start": 7, "end": 10, "type": "TIME"}]
    # A date is no name.
    assert [len(row["words"]) for row in rewritten(rows_of([tree, CHAIN, tree]), 2).to_pylist()] == [0, 9, 0]


def test_a_batch_with_no_words_reaches_every_head(corpus, tiny_encoder):
    model, _ = model_and_batches(corpus, tiny_encoder, objective="extraction")
    losses = torch.stack(list(model(model.batcher.collate(model.batcher.blanks(2))).values()))
    losses.sum().backward()
    assert not losses.any()
    assert all(torch.equal(each.grad, torch.zeros_like(each)) for each in model.head_parameters())


def test_a_corpus_that_cannot_teach_it_is_refused_or_under_auto_named(train, corpus, tmp_path, caplog):
    with pytest.raises(UserError, match="no two mentions in a sentence with --min-names 9"):
        train(tmp_path / "few", objective="extraction", min_names=9)
    with pytest.raises(UserError, match="--min-names chooses sentences for --objective extraction"):
        train(tmp_path / "paths", objective="paths", min_names=1)
    manifest = shutil.copytree(corpus, tmp_path / "older") / "_manifest.json"
    manifest.write_text(json.dumps({k: v for k, v in json.loads(manifest.read_text()).items() if k != "entity_counts"}))
    with pytest.raises(UserError, match=r"has no entities.*parse its text again.*--objective auto --min-names 0"):
        train(tmp_path / "run", objective="extraction", shards=str(manifest.parent))
    train(tmp_path / "auto", steps=1, max_order=None, shards=str(manifest.parent))
    assert "no entities, so only the encoder learns" in caplog.text


def test_it_learns_and_the_encoder_loads_without_depmask(pretrained):
    for name in ("held_out_mention_f1", "held_out_pair_shape_accuracy"):
        assert logged(pretrained, name)[-1] > max(70, logged(pretrained, name)[0])
    _, report = AutoModel.from_pretrained(pretrained / "encoder", output_loading_info=True)
    assert not any(report.values())


def started(folder):
    return RelationModel.load(folder / "model", torch.float32, torch.device("cpu"))


def test_finetuning_starts_from_the_heads_and_matches_types_by_their_mentions(pretrained, tmp_path, caplog):
    with caplog.at_level(logging.INFO, "depmask"):
        train_on_documents(tmp_path, pretrained / "encoder", **UNTRAINED)
    assert "ANIMAL from PER" in caplog.text
    model, stored = started(tmp_path), load_file(pretrained / "heads.safetensors")
    for name in ("project.weight", "hidden.weight", "distances.weight"):
        assert torch.equal(model.head.state_dict()[name], stored[f"pair_head.{name}"])
    assert torch.equal(model.head.types.weight[:2], stored["pair_head.types.weight"][:2])
    assert torch.equal(model.entity_head.project.weight, stored["entity_head.project.weight"])
    assert torch.equal(model.entity_head.classify.weight[:2], stored["entity_head.classify.weight"][:2])
    assert torch.equal(model.entity_head.widths, stored["entity_head.widths"][:8])


@pytest.mark.parametrize(
    ("changes", "head", "is_pretrained"),
    [
        ({}, "span-pair", True),
        ({"mentions": "markers"}, "biaffine", False),
        ({"pretrained_heads": False}, "biaffine", False),
        ({"pretrained_heads": False, "head": "span-pair"}, "span-pair", False),
    ],
)
def test_marked_pairs_start_from_the_pair_head(pretrained, tmp_path, changes, head, is_pretrained):
    train_toy(tmp_path, pretrained, **UNTRAINED | changes)
    assert read_card(tmp_path / "model").head == head
    stored = load_file(pretrained / "heads.safetensors")["pair_head.hidden.weight"]
    assert any(torch.equal(each, stored) for each in started(tmp_path).head.parameters()) == is_pretrained


def test_a_type_that_has_a_pretrained_types_name_starts_from_that(pretrained, tmp_path, caplog):
    documents = json.loads(json.dumps(toy_documents()).replace("ANIMAL", "ORG"))
    with caplog.at_level(logging.INFO, "depmask"):
        train_on_documents(tmp_path, pretrained, documents, **UNTRAINED)
    assert "ORG from ORG" in caplog.text


def test_a_model_that_goes_on_from_pretrained_heads_is_known_as_such(pretrained, entity_model, tmp_path):
    (later := tmp_path / "later").mkdir()
    train_on_documents(tmp_path, pretrained, **UNTRAINED)
    train_on_documents(later, None, from_model=str(tmp_path / "model"), **UNTRAINED)
    assert [read_card(each).from_heads for each in (later / "model", entity_model)] == [True, False]


def test_a_random_relation_head_is_not_trained_and_calibrated_as_a_pretrained_one(pretrained, tmp_path):
    train_on_documents(tmp_path, pretrained, head="biaffine", **UNTRAINED)
    stored = load_file(pretrained / "heads.safetensors")["entity_head.project.weight"]
    assert torch.equal(started(tmp_path).entity_head.project.weight, stored)
    assert not read_card(tmp_path / "model").from_heads


@pytest.mark.parametrize(
    ("inside", "name"),
    [(".", "encoder"), (".", "encoder/encoder/"), ("encoder", "encoder"), ("encoder/encoder", "."), (".", "link")],
)
def test_the_heads_are_found_however_the_encoder_is_named(pretrained, tmp_path, monkeypatch, inside, name):
    output = shutil.copytree(pretrained, tmp_path / "encoder")
    (tmp_path / "link").symlink_to(output / "encoder")
    monkeypatch.chdir(tmp_path / inside)
    assert output.samefile(heads_folder(name))


def test_a_further_run_goes_on_from_the_heads_though_its_shapes_are_others(pretrained, corpus, tmp_path):
    earlier = shutil.copytree(pretrained, tmp_path / "earlier")
    config, stored = json.loads((earlier / "heads.json").read_text()), load_file(earlier / "heads.safetensors")
    first, second, *others = config["vocabularies"]["pair_shapes"]
    config["vocabularies"]["pair_shapes"] = ["of another corpus", first, *others]
    (earlier / "heads.json").write_text(json.dumps(config))
    model, _ = model_and_batches(corpus, earlier, objective="extraction")
    assert model.config.vocabularies["pair_shapes"] == [first, second, *others]
    for name, weights in model.kept_heads(model.state_dict()).items():
        if name.startswith("pair_head.classify"):
            assert torch.equal(weights[0], stored[name][1])
            assert not any(torch.equal(weights[1], row) for row in stored[name])
            assert torch.equal(weights[2:], stored[name][2:])
        else:
            assert torch.equal(weights, stored[name])
    model, _ = model_and_batches(corpus, earlier, objective="extraction", random_init=True)
    assert not torch.equal(model.objectives[1].pair_head.hidden.weight, stored["pair_head.hidden.weight"])


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["modernbert", "roberta", "xlnet"])
def test_other_architectures_learn_it_and_hand_their_heads_on(train, tmp_path, architecture):
    encoder = str(save_tiny_encoder(architecture, tmp_path / "start"))
    output = train(tmp_path / "run", encoder=encoder, objective="extraction", steps=30)
    first, last = logged(output, "held_out_loss")
    assert last < 0.8 * first
    train_on_documents(tmp_path, output, **UNTRAINED)
    stored = load_file(output / "heads.safetensors")["pair_head.hidden.weight"]
    assert torch.equal(started(tmp_path).head.hidden.weight, stored)


def test_the_heads_go_on_the_averaged_encoder(train, pretrained, tmp_path):
    averaged = shutil.copytree(pretrained, tmp_path / "run")
    train(averaged, objective="extraction", steps=40, hide_words=0.02, average_with_start=0.5)
    trained, average = (load_file(each / "encoder" / "model.safetensors") for each in (pretrained, averaged))
    train_toy(tmp_path, averaged, **UNTRAINED)
    torch.testing.assert_close(load_file(tmp_path / "model" / "encoder" / "model.safetensors"), average)
    assert load_file(averaged / "heads.safetensors").keys() == load_file(pretrained / "heads.safetensors").keys()
    assert not all(torch.equal(trained[name], average[name]) for name in trained)


def test_damaged_heads_are_not_passed_over(pretrained, tmp_path):
    damaged = shutil.copytree(pretrained, tmp_path / "run")
    (damaged / "heads.safetensors").write_bytes(b"cut short")
    with pytest.raises(UserError, match=r"heads\.safetensors: missing, damaged.*--no-pretrained-heads"):
        train_toy(tmp_path, damaged)


def test_an_encoder_that_was_copied_without_its_heads_is_taken_only_if_asked(pretrained, tmp_path):
    alone = shutil.copytree(pretrained / "encoder", tmp_path / "alone")
    with pytest.raises(UserError, match=r"heads are not beside it.*--no-pretrained-heads"):
        train_toy(tmp_path, alone)
    train_toy(tmp_path, alone, pretrained_heads=False, **UNTRAINED)
    assert not read_card(tmp_path / "model").from_heads


def test_a_further_run_says_that_such_a_copy_lacks_its_heads(pretrained, corpus, tmp_path, caplog):
    model_and_batches(corpus, pretrained / "encoder", objective="extraction")
    assert "not beside it" not in caplog.text
    model_and_batches(corpus, shutil.copytree(pretrained / "encoder", tmp_path / "alone"), objective="extraction")
    assert "not beside it, so new ones start at random" in caplog.text


def test_what_is_made_of_such_an_encoder_is_not_said_to_lack_heads(train, pretrained, tmp_path):
    train_toy(tmp_path, pretrained, **UNTRAINED)
    further = train(tmp_path / "further", encoder=str(pretrained), objective="paths", steps=1)
    folders = pretrained, further, tmp_path / "model"
    assert [WordEncoder.load(str(each / "encoder")).has_heads for each in folders] == [True, False, False]
