"""Attention within each sentence of a packed row, plugged into transformers' models."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import AttentionInterface

from depmask.modeling.cpu_attention import CpuAttention
from depmask.modeling.packing import Buckets, PackedBatch
from depmask.modeling.private_torch import varlen_attention
from depmask.modeling.varlen import has_varlen_kernel

PACKED_ATTENTION = "depmask_packed"
# Past this many tokens, keeping the weights for the backward pass costs too much memory, unless dropout needs them.
_LONGEST_KEPT = 128


@contextlib.contextmanager
def without_cudnn_attention() -> Iterator[None]:
    """On recent GPUs torch prefers it, but it builds a graph for each new shape, and so for most batches."""
    was_enabled = torch.backends.cuda.cudnn_sdp_enabled()
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        # The switch is the whole process's. A thread that found it off must not undo another's restoring it.
        if was_enabled:
            torch.backends.cuda.enable_cudnn_sdp(True)


# Bucket shapes differ from batch to batch; traced, they would force a recompilation each time.
@torch.compiler.disable
def packed_attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    packed_batch: PackedBatch,
    scaling: float,
    dropout: float = 0.0,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """[1, heads, tokens, size] to [1, tokens, heads, size]. A token sees those nearer than `sliding_window`."""
    query, key, value = (part.squeeze(0).transpose(0, 1).to(value.dtype) for part in (query, key, value))
    buckets, longest = packed_batch.buckets, packed_batch.buckets.shapes[-1][1]
    if has_varlen_kernel(value, sliding_window):
        output = varlen_attention(
            query, key, value, packed_batch.boundaries, longest, scaling=scaling, dropout=dropout, window=sliding_window
        )
        return output.unsqueeze(0), None
    visible = [_visible(is_real, sliding_window) for is_real in buckets.split(buckets.slot_is_real)]
    trains_on_cpu = value.is_cpu and (dropout > 0 or value.requires_grad)
    if not trains_on_cpu:
        output = _bucketed_attention(query, key, value, buckets, visible, scaling, dropout)
    elif dropout or longest <= _LONGEST_KEPT:
        output = CpuAttention.apply(query, key, value, buckets, visible, scaling, dropout)
    else:
        # The backward pass of torch's CPU routine is several times slower in bf16 than in fp32.
        with torch.autocast("cpu", enabled=False):
            parts = query.float(), key.float(), value.float()
            output = _bucketed_attention(*parts, buckets, visible, scaling, 0).to(value.dtype)
    return output.unsqueeze(0), None


def _visible(is_real: Tensor, window: int | None) -> Tensor:
    visible = is_real[:, None, None, :]
    if not window or is_real.shape[1] <= window:
        return visible
    columns = torch.arange(is_real.shape[1], device=is_real.device)
    # Padding sees the whole sentence: a query with nothing to see would give NaN.
    return visible & (((columns - columns[:, None]).abs() < window) | ~is_real[:, None, :, None])


def _bucketed_attention(
    query: Tensor, key: Tensor, value: Tensor, buckets: Buckets, visible: list[Tensor], scaling: float, rate: float
) -> Tensor:
    padded = [
        buckets.split(_Gather.apply(part, buckets.slot_tokens, buckets.token_slots, None))
        for part in (query, key, value)
    ]
    outputs = []
    for seen, *parts in zip(visible, *padded, strict=True):
        queries, keys, values = (part.transpose(1, 2) for part in parts)
        output = F.scaled_dot_product_attention(queries, keys, values, seen, rate, scale=scaling)
        outputs.append(output.transpose(1, 2).flatten(0, 1))
    return _Gather.apply(torch.cat(outputs), buckets.token_slots, buckets.slot_tokens, buckets.slot_is_real)


class _Gather(torch.autograd.Function):
    """Moves rows between tokens and slots. No gradient passes through padding, so the way back is a gather too."""

    @staticmethod
    def forward(context: Any, rows: Tensor, index: Tensor, inverse: Tensor, is_real: Tensor | None) -> Tensor:
        context.save_for_backward(inverse, is_real)
        return rows.index_select(0, index)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        inverse, is_real = context.saved_tensors
        gradient = gradient.index_select(0, inverse)
        return (
            gradient if is_real is None else gradient.mul_(is_real.to(gradient.dtype)[:, None, None]),
            None,
            None,
            None,
        )


AttentionInterface.register(PACKED_ATTENTION, packed_attention)
