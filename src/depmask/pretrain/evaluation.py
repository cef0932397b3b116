"""Loss and accuracy on the held-out sentences, shared out over the ranks."""

import math

import torch

from depmask.pretrain.batches import blank, collate
from depmask.pretrain.engine import Engine
from depmask.pretrain.sentences import Sentence


class HeldOut:
    def __init__(self, engine: Engine, sentences: list[Sentence], batch_size: int) -> None:
        self._engine = engine
        ranks, model = engine.ranks, engine.model
        # Under ZeRO-3 every rank must make the same calls, so blanks even out the shares.
        hand = batch_size * ranks.size
        padded = sentences + [blank(len(model.heads))] * (math.ceil(len(sentences) / hand) * hand - len(sentences))
        own = padded[ranks.rank :: ranks.size]
        self._batches = [
            collate(own[start : start + batch_size], model.encoder.tokenizer)
            for start in range(0, len(own), batch_size)
        ]

    @torch.no_grad()
    def scores(self) -> dict[str, float]:
        """In percent, but for the loss. Order 1 takes each word's best head, whether or not they form a tree."""
        if not self._batches:
            return {}
        engine, ranks = self._engine, self._engine.ranks
        engine.deepspeed.eval()
        sums = torch.stack([engine.deepspeed(batch.to(ranks.device), tally=True) for batch in self._batches])
        engine.deepspeed.train()
        totals = ranks.sum(sums.double().sum(0))
        terms = ranks.sum(engine.model.loss_terms(self._batches)).clamp(min=1)
        scores = {"held_out_loss": (totals[:, :2] / terms).sum().item()}
        for order, (counts, true) in enumerate(zip(totals[:, 2:].tolist(), terms[:, 1].tolist(), strict=True), start=1):
            predicted, found, typed, found_and_typed = counts
            if order == 1:
                scores |= {"held_out_uas": 100 * found / true, "held_out_las": 100 * found_and_typed / true}
            else:
                scores[f"held_out_order{order}_f1"] = 200 * found / (predicted + true)
            scores[f"held_out_order{order}_type_accuracy"] = 100 * typed / true
        return scores
