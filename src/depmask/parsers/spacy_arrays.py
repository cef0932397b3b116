"""spaCy's work on whole arrays. An object and an embedding for each token would add a seventh to parsing."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from depmask.syntax.trees import Tree

# The layers of MultiHashEmbed without static vectors. None looks at a token's neighbours.
_TOKEN_BY_TOKEN = {"list2ragged", "ints-getitem", "hashembed", "maxout", "layernorm", "dropout", "ragged2list"}
# A token's features are 64-bit hashes. With these odd weights, their sum is a hash of them all.
_MIXERS = np.random.default_rng(0).integers(2**63, size=128, dtype=np.uint64) | 1


def embed_each_kind_once(model: Any) -> None:
    """Have a component's model, on a CPU, embed the tokens of a batch that have the same features only once.

    It can then be neither saved nor trained.
    """
    from thinc.api import Model

    for embed in [node.get_ref("embed") for node in model.walk() if node.has_ref("embed")]:
        leaves = [node.name for node in embed.walk(order="dfs_pre") if not node.layers]
        if embed.layers and embed.layers[0].name == "extract_features" and set(leaves[1:]) <= _TOKEN_BY_TOKEN:
            embed.layers[:] = [Model("each_kind_once", _embed_kinds, layers=list(embed.layers))]


def _embed_kinds(model: Any, docs: Sequence[Any], is_train: bool) -> tuple[list[np.ndarray], Any]:
    extract, *layers = model.layers
    features = np.concatenate(extract.predict(docs))
    _, firsts, kinds = np.unique(features @ _MIXERS[: features.shape[1]], return_index=True, return_inverse=True)
    vectors = [features[firsts]]
    for layer in layers:
        vectors = layer.predict(vectors)
    return np.split(vectors[0][kinds], bounds_of(docs)[1:-1]), None


def bounds_of(docs: Sequence[Any]) -> np.ndarray:
    """Where each doc starts among all their tokens, and last where they end."""
    return np.cumsum([0, *map(len, docs)])


def strings_of(vocab: Any, hashes: np.ndarray) -> list[str]:
    distinct, which = np.unique(hashes, return_inverse=True)
    return np.array([vocab.strings[each] for each in distinct.tolist()], object)[which].tolist()


def sentence_spans(is_start: np.ndarray, bounds: np.ndarray) -> list[list[slice]]:
    """For each doc, its sentences' places among all the tokens."""
    starts = np.union1d(np.flatnonzero(is_start), bounds)
    spans = list(itertools.starmap(slice, itertools.pairwise(starts.tolist())))
    return [spans[start:end] for start, end in itertools.pairwise(starts.searchsorted(bounds).tolist())]


def trees_of(docs: Sequence[Any], whole: bool = False) -> list[list[Tree]]:
    """For each parsed doc, a tree for each of its sentences; or if `whole`, for all its words."""
    columns = np.concatenate([doc.to_array(["ORTH", "DEP", "SPACY", "HEAD", "SENT_START"]) for doc in docs]).T
    words, deprels = (strings_of(docs[0].vocab, column) for column in columns[:2])
    spaces, distances = columns[2].astype(bool).tolist(), columns[3].astype(np.int64)
    spans = sentence_spans((columns[4] == 1) & (not whole), bounds_of(docs))
    numbers = np.arange(1, len(words) + 1)
    for span in itertools.chain(*spans):
        numbers[span] -= span.start
    heads = np.where(distances, numbers + distances, 0).tolist()
    return [[Tree(words[span], spaces[span], heads[span], deprels[span]) for span in each] for each in spans]
