"""Random trees, and their tuples by definition."""

import itertools

from hypothesis import strategies as st

# By the steps up and then down that lead from i to j.
KINSHIP = {
    (2, 0): "ancestor",
    (1, 1): "sister",
    (0, 2): "descendant",
    (3, 0): "ancestor",
    (2, 1): "uncle",
    (1, 2): "nephew",
    (0, 3): "descendant",
}


@st.composite
def random_heads(draw, max_words=14):
    words = draw(st.permutations(range(1, draw(st.integers(1, max_words)) + 1)))
    heads = [0] * len(words)
    for attached, word in enumerate(words[1:], start=1):
        heads[word - 1] = draw(st.sampled_from(words[:attached]))
    return heads


def brute_force_tuples(heads, order):
    def lineage(word):
        return [word, *lineage(heads[word - 1])] if word else []

    found = []
    for i, j in itertools.permutations(range(1, len(heads) + 1), 2):
        common = next(word for word in lineage(i) if word in lineage(j))
        steps = lineage(i).index(common), lineage(j).index(common)
        if sum(steps) == order:
            found.append((i, j, KINSHIP[steps]))
    return found
