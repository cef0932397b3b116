import numpy as np
import pytest
import torch

from depmask.modeling.attention import packed_attention
from depmask.modeling.packing import pack_flat

HEADS, SIZE, SCALING = 3, 8, 0.4


def batch_of(lengths):
    lengths = np.array(lengths)
    return pack_flat(np.ones(lengths.sum(), dtype=np.int64), lengths, np.zeros_like(lengths), np.ones_like(lengths))


def random_inputs(batch, dtype=torch.float32):
    torch.manual_seed(0)
    return [torch.randn(1, HEADS, len(batch.ids), SIZE).to(dtype).requires_grad_() for _ in range(3)]


def attend(inputs, batch, **options):
    return packed_attention(None, *inputs, None, packed_batch=batch, scaling=SCALING, **options)[0]


def by_definition(inputs, batch, window):
    query, key, value = (each.double() for each in inputs)
    sentence = torch.repeat_interleave(batch.boundaries.diff())
    places = torch.arange(len(sentence))
    seen = (sentence == sentence[:, None]) & ((places - places[:, None]).abs() < (window or len(places)))
    return ((query @ key.mT * SCALING).masked_fill(~seen, -torch.inf).softmax(-1) @ value).transpose(1, 2)


@pytest.mark.parametrize("window", [None, 3])
@pytest.mark.parametrize("lengths", [[1], [5, 2, 9, 9, 1, 30, 4, 7], [3, 140, 20]])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 3e-2)])
def test_outputs_and_gradients_follow_the_definition(lengths, window, dtype, tolerance):
    batch = batch_of(lengths)
    inputs = random_inputs(batch, dtype)
    with torch.autocast("cpu", enabled=dtype == torch.bfloat16):
        output = attend(inputs, batch, sliding_window=window)
    expected, pull = by_definition(inputs, batch, window).to(dtype), torch.randn_like(output)
    found, wanted = ([each, *torch.autograd.grad(each, inputs, pull)] for each in (output, expected))
    torch.testing.assert_close(found, wanted, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("part", range(3))
def test_gradients_under_dropout_match_finite_differences(part):
    batch = batch_of([5, 2, 9, 9, 1, 12])
    inputs = random_inputs(batch)
    pull, direction = torch.randn(1, len(batch.ids), HEADS, SIZE), torch.randn_like(inputs[0])

    def loss(shift):
        torch.manual_seed(1)
        moved = [each + shift * direction * (number == part) for number, each in enumerate(inputs)]
        return (attend(moved, batch, dropout=0.3) * pull).double().sum()

    (gradient,) = torch.autograd.grad(loss(0), inputs[part])
    slope = (loss(0.01) - loss(-0.01)) / 0.02
    assert (gradient * direction).sum().item() == pytest.approx(slope.item(), rel=0.01)


def test_dropout_changes_the_output_but_not_its_mean():
    batch = batch_of([20] * 40)
    query, key, value = random_inputs(batch)
    output = attend([query, key, torch.ones_like(value)], batch, dropout=0.3)
    assert output.std() > 0.1
    assert output.mean().item() == pytest.approx(1, abs=0.02)


def test_a_long_sentence_compiles_nothing_anew_after_attention():
    graphs = []
    torch.compiler.reset()

    @torch.compile(dynamic=True, backend=lambda graph, _: graphs.append(graph) or graph.forward)
    def layer(inputs, batch):
        return attend(inputs, batch).flatten(2).tanh()

    for lengths in ([9, 20, 7], [9, 140, 7]):
        batch = batch_of(lengths)
        layer(random_inputs(batch), batch)
    assert len(graphs) == 1
