"""The best tree under a matrix of head scores."""

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from depmask.syntax.trees import tree_fault


def best_tree(scores: NDArray[np.floating]) -> list[int]:
    """The heads of the best tree with one root. `scores[i, j]` is for `j` as the head of `i`; 0 is the root."""
    scores = scores.astype(np.float64)
    np.fill_diagonal(scores, -np.inf)
    greedy = scores[1:].argmax(axis=1).tolist()
    if not tree_fault(greedy):
        return greedy
    # A toll on root edges, above any gain in score, leaves the spanning tree just one of them.
    finite = scores[np.isfinite(scores)]
    scores[:, 0] -= len(scores) * (finite.max() - finite.min() + 1)
    scores -= scores[np.isfinite(scores)].min() - 1
    words = range(1, len(scores))
    graph = nx.DiGraph()
    graph.add_weighted_edges_from((j, i, scores[i, j]) for i in words for j in range(len(scores)) if i != j)
    heads = {word: head for head, word in nx.maximum_spanning_arborescence(graph).edges}
    return [heads[word] for word in words]
