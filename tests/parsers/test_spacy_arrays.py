import random

import numpy as np
import pytest
import spacy
from spacy.ml.models.tok2vec import MaxoutWindowEncoder, MultiHashEmbed, build_Tok2Vec_model
from spacy.tokens import Doc

from depmask.parsers import load_parser, splitting
from depmask.parsers.base import LengthLimits
from depmask.parsers.spacy_arrays import embed_each_kind_once
from depmask.syntax.trees import Tree
from tests.parsers.test_splitting import PIECES


def tree_from_tokens(span):
    heads = [0 if token.head == token else token.head.i - span.start + 1 for token in span]
    spaces = [bool(token.whitespace_) for token in span]
    return Tree([token.text for token in span], spaces, heads, [token.dep_ for token in span])


@pytest.mark.parametrize("model", ["en_core_web_sm", "de_core_news_sm"])
def test_the_trees_are_spacys_own(model):
    chance = random.Random(0)
    paragraphs = [" ".join(chance.choices(PIECES, k=chance.randrange(1, 5))) for _ in range(60)]
    docs = spacy.load(model, enable=["tok2vec", "parser"]).pipe(paragraphs)
    expected = [list(map(tree_from_tokens, doc.sents)) for doc in docs]
    parser = load_parser("spacy", model, gpu=None)
    assert parser.parse_paragraphs(paragraphs, LengthLimits(1, 400)) == expected
    for component in (parser._nlp.get_pipe("tok2vec"), splitting._load(model).get_pipe("senter")):
        assert "each_kind_once" in {node.name for node in component.model.walk()}


@pytest.mark.parametrize(("has_vectors", "rows_embedded"), [(False, 3), (True, 5)])
def test_each_kind_is_embedded_once_unless_static_vectors_tell_them_apart(has_vectors, rows_embedded):
    vocab = spacy.blank("en").vocab
    for number, word in enumerate(["a", "A", "b", "c"]):
        vocab.set_vector(word, np.full(4, number, np.float32))
    docs = [Doc(vocab, words) for words in (["a", "b", "A"], [], ["c", "b"])]
    embed = MultiHashEmbed(8, ["NORM"], [50], include_static_vectors=has_vectors)
    model = build_Tok2Vec_model(embed, MaxoutWindowEncoder(8, 1, 2, 1)).initialize(X=docs)
    expected = model.predict(docs)

    embed_each_kind_once(model)
    [table] = [node for node in model.walk() if node.name == "hashembed"]
    rows, look_up = [], table._func
    table._func = lambda layer, ids, is_train: rows.append(len(ids)) or look_up(layer, ids, is_train)
    for found, wanted in zip(model.predict(docs), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-5)
    assert rows == [rows_embedded]
