"""Word vectors from a transformer, which is either trained with the head or frozen."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from tqdm import tqdm

from depmask.modeling.encoder import ENCODER_FOLDER, WordEncoder
from depmask.modeling.packing import pack, with_filler_rows
from depmask.modeling.ragged import flatten
from depmask.relations.settings import PREDICTION_BATCH

Words = tuple[str, ...]


class EncoderVectors(nn.Module):
    def __init__(self, encoder: WordEncoder, *, frozen: bool, dtype: torch.dtype) -> None:
        super().__init__()
        self.encoder = encoder.requires_grad_(not frozen)
        self.size, self.room = encoder.hidden_size, encoder.tokenizer.room
        self._frozen, self._dtype = frozen, dtype
        self._remembered: dict[Words, Tensor] = {}

    def lengths(self, words: Sequence[str]) -> list[int]:
        """How much of `room` each word takes."""
        return [len(pieces) for pieces in self.encoder.tokenizer.pieces(words)]

    def forward(self, sentences: Sequence[Words], read: Sequence[Sequence[int]] | None = None) -> Tensor:
        """[sentences, most words, size]. A sentence that several pairs share is encoded once.

        `read` are the only words of each sentence whose vectors need be right.
        """
        if self._remembered and all(words in self._remembered for words in sentences):
            return pad_sequence([self._remembered[words] for words in sentences], batch_first=True).to(self._device)
        numbers = {words: number for number, words in enumerate(dict.fromkeys(sentences))}
        tokenizer = self.encoder.tokenizer
        batch = pack([tokenizer.assemble(tokenizer.pieces(words)) for words in numbers])
        rows = batch.word_rows[[numbers[words] for words in sentences], 1:]
        if read is None:
            vectors = self.encoder(batch.to(self._device))
        else:
            wanted, rows = _only(rows, read)
            vectors = self.encoder.rows(batch.to(self._device), with_filler_rows(wanted.to(self._device), multiple=16))
        vectors = F.embedding(rows.to(self._device), vectors)
        # `remember` keeps a frozen encoder's vectors in the compute type. Predicting must round them alike.
        return vectors.to(self._dtype) if self._frozen else vectors

    @torch.no_grad()
    def remember(self, sentences: Iterable[Words]) -> None:
        """Encode the sentences of a whole run once."""
        self.eval()
        distinct = list(dict.fromkeys(sentences))
        vectors: dict[Words, Tensor] = {}
        for start in tqdm(range(0, len(distinct), PREDICTION_BATCH), "word vectors", unit="batch", disable=None):
            batch = distinct[start : start + PREDICTION_BATCH]
            vectors |= {words: rows[: len(words)].clone() for words, rows in zip(batch, self(batch).cpu(), strict=True)}
        self._remembered = vectors

    def cast_for_prediction(self) -> None:
        """Round the matrices now, as autocast would on every batch."""
        for module in self.encoder.modules():
            if isinstance(module, nn.Linear):
                module.to(self._dtype)

    def save(self, folder: Path) -> None:
        self.encoder.save(folder / ENCODER_FOLDER)

    @property
    def _device(self) -> torch.device:
        return next(self.parameters()).device


def _only(rows: Tensor, read: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
    """The rows that are read, and each word's place among those; 0 for a word that is not read."""
    words, counts = flatten(read)
    cells = np.arange(len(read)).repeat(counts), words
    wanted, places = np.unique(rows.numpy()[cells], return_inverse=True)
    table = np.zeros_like(rows.numpy())
    table[cells] = places
    return torch.from_numpy(wanted), torch.from_numpy(table)
