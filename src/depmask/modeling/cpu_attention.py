"""Attention for training on a CPU, with its backward pass written out.

A bucket's products are small and their shapes ever new, so building a bf16 kernel for each costs more than running
them in fp32. Rows are gathered straight into the order that the products read, and nothing is transposed or joined.
"""

from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from depmask.modeling.dropout import dropout
from depmask.modeling.packing import Buckets


class CpuAttention(torch.autograd.Function):
    """[tokens, heads, size] each, and the same back. `visible` is each bucket's [sentences, 1, queries or 1, keys]."""

    @staticmethod
    def forward(
        context: Any,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        buckets: Buckets,
        visible: list[Tensor],
        scaling: float,
        rate: float,
    ) -> Tensor:
        layout = _Layout(buckets, heads=value.shape[1])
        queries, keys, values = map(layout.gather, (query, key, value))
        outputs, weights = torch.empty_like(values), []
        with torch.autocast("cpu", enabled=False):
            for seen, (q, k, v, output) in zip(visible, layout.split(queries, keys, values, outputs), strict=True):
                scores = torch.bmm(q, k.mT).unflatten(0, (len(seen), -1))
                torch.add(torch.where(seen, 0, -torch.inf), scores, alpha=scaling, out=scores)
                whole = scores.softmax(-1).flatten(0, 1)
                kept = dropout(whole, rate)
                torch.bmm(kept, v, out=output)
                weights += [whole, kept]  # before dropout and after
        context.layout, context.scaling = layout, scaling
        context.save_for_backward(queries, keys, values, *weights)
        return layout.scatter(outputs.to(value.dtype))

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        layout = context.layout
        queries, keys, values, *weights = context.saved_tensors
        of_outputs = layout.gather(gradient).mul_(layout.is_real[:, None])
        gradients = [torch.empty_like(values) for _ in range(3)]
        parts = layout.split(queries, keys, values, of_outputs, *gradients)
        with torch.autocast("cpu", enabled=False):
            for whole, kept, part in zip(weights[::2], weights[1::2], parts, strict=True):
                q, k, v, of_output, of_q, of_k, of_v = part
                torch.bmm(kept.mT, of_output, out=of_v)
                # Through dropout and the softmax: kept * g - whole * sum(kept * g).
                of_scores = torch.bmm(of_output, v.mT).mul_(kept)
                of_scores.addcmul_(whole, of_scores.sum(-1, keepdim=True), value=-1)
                of_q.baddbmm_(of_scores, k, beta=0, alpha=context.scaling)
                of_k.baddbmm_(of_scores.mT, q, beta=0, alpha=context.scaling)
        return *(layout.scatter(each.to(gradient.dtype)) for each in gradients), None, None, None, None


class _Layout:
    """Rows of one head's size, in the order bucket, sentence, head, position."""

    def __init__(self, buckets: Buckets, heads: int) -> None:
        self._shapes, self._heads = [(rows * heads, length) for rows, length in buckets.shapes], heads
        numbers = torch.arange(heads)[:, None]
        self._sources = torch.cat(
            [(each[:, None] * heads + numbers).ravel() for each in buckets.split(buckets.slot_tokens)]
        )
        self.is_real = torch.cat(
            [each[:, None].expand(-1, heads, -1).ravel() for each in buckets.split(buckets.slot_is_real)]
        )
        real = self.is_real.nonzero().ravel()
        self._places = torch.empty_like(real).scatter_(0, self._sources[real], real)

    def gather(self, tokens: Tensor) -> Tensor:
        return tokens.flatten(0, 1).index_select(0, self._sources).float()

    def scatter(self, rows: Tensor) -> Tensor:
        # Not a view of a matrix, for which a compiled layer would be compiled again.
        return F.embedding(self._places.view(-1, self._heads), rows)

    def split(self, *tensors: Tensor) -> Iterator[list[Tensor]]:
        """For each bucket, its [sentences * heads, length, size] of each tensor."""
        start = 0
        for rows, length in self._shapes:
            yield [each[start : start + rows * length].unflatten(0, (rows, length)) for each in tensors]
            start += rows * length
