"""Masked dependency prediction: for each order, a loss on connections and a loss on types."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from depmask.modeling.dependency_model import DependencyModel
from depmask.modeling.scorers import candidate_pairs
from depmask.pretrain.batches import Batch

# Finite, so that a row with no candidate gives no NaN.
_IMPOSSIBLE = -1e9


class MaskedDependencyModel(DependencyModel):
    """Gives sums, not means: only the training loop knows the global batch that they are means over."""

    def forward(self, batch: Batch, tally: bool = False) -> Tensor:
        """[orders, 2]: the summed connection and type losses.

        With `tally`, [orders, 6]: then also the pairs predicted, the true pairs found, the true pairs whose type is
        right, and those found and rightly typed.
        """
        packed = batch.packed
        vectors = self.encoder(packed)
        sums = []
        tuples = batch.tuples.long().split(batch.tuple_counts, dim=1)
        for order, (scorer, (sentence, i, j, types)) in enumerate(zip(self.scorers, tuples, strict=True), start=1):
            candidates = candidate_pairs(packed.word_mask, order)
            scores = scorer.connections(vectors, packed.word_rows).masked_fill(~candidates, _IMPOSSIBLE)
            type_scores = scorer.types(vectors, packed.word_rows[sentence, i], packed.word_rows[sentence, j])
            # Both cross-entropies are a normaliser over all candidates less the scores of the true pairs.
            normaliser = scores.logsumexp(2) * candidates.any(2) if self._uses_softmax(order) else F.softplus(scores)
            true_scores = scores.flatten().gather(0, (sentence * scores.shape[1] + i) * scores.shape[2] + j)
            sums += [normaliser.sum() - true_scores.sum(), F.cross_entropy(type_scores, types, reduction="sum")]
            if tally:
                found = scores.argmax(2)[sentence, i] == j if order == 1 else true_scores > 0
                predicted = candidates.any(2) if order == 1 else scores > 0
                typed = type_scores.argmax(1) == types
                sums += [count.sum().float() for count in (predicted, found, typed, found & typed)]
        return torch.stack(sums).view(len(self.heads), -1)

    def loss_terms(self, batches: Sequence[Batch]) -> Tensor:
        """[orders, 2] on the host: how many terms each of `forward`'s two sums has, over these batches."""
        words = sum(count for batch in batches for count in batch.word_counts)
        squares = sum(count * count for batch in batches for count in batch.word_counts)
        connections = [words if self._uses_softmax(1) else squares, squares - words, squares - words]
        tuples = map(sum, zip(*(batch.tuple_counts for batch in batches), strict=True))
        return torch.tensor(list(zip(connections, tuples, strict=False)))

    def _uses_softmax(self, order: int) -> bool:
        return order == 1 and self.config.connection_loss == "softmax"
