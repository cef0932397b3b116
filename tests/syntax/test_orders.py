import itertools

from hypothesis import given
from hypothesis import strategies as st

from depmask.syntax.orders import ORDER_TYPES, higher_orders
from tests.syntax.random_trees import brute_force_tuples, random_heads


def tuples_of(forest, order):
    tuples = higher_orders(forest)[order]
    flat = [(i, j, ORDER_TYPES[order][kind]) for i, j, kind in zip(tuples.i, tuples.j, tuples.types, strict=True)]
    return [sorted(flat[start:end]) for start, end in itertools.pairwise(tuples.offsets)]


@given(st.lists(random_heads(), max_size=5), st.sampled_from([2, 3]))
def test_tuples_equal_brute_force(forest, order):
    assert tuples_of(forest, order) == [brute_force_tuples(heads, order) for heads in forest]


def test_type_says_what_j_is_to_i():
    old_dogs_bark_loudly = [[2, 3, 0, 3]]
    assert tuples_of(old_dogs_bark_loudly, 2) == [
        [(1, 3, "ancestor"), (2, 4, "sister"), (3, 1, "descendant"), (4, 2, "sister")]
    ]
    assert tuples_of(old_dogs_bark_loudly, 3) == [[(1, 4, "uncle"), (4, 1, "nephew")]]
