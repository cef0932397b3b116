"""The first-order head as a dependency parser."""

from collections.abc import Sequence

import torch

from depmask.modeling.dependency_model import DependencyModel
from depmask.modeling.packing import pack
from depmask.syntax.decoding import best_tree

Parse = tuple[list[int], list[str]]


@torch.inference_mode()
def parse_batch(model: DependencyModel, sentences: Sequence[Sequence[str]]) -> list[Parse | None]:
    """Each sentence's heads and labels, or None where it has more words than the encoder takes."""
    encoded = [model.encoder.tokenizer.encode(words) for words in sentences]
    fitting = [sentence for sentence in encoded if sentence]
    if not fitting:
        return [None] * len(sentences)
    device = next(model.parameters()).device
    batch = pack(fitting).to(device)
    vectors = model.encoder(batch)
    scorer = model.heads[0]
    scores = scorer.connections(vectors, batch.word_rows).cpu().numpy()
    sizes = [len(sentence.anchors) for sentence in fitting]
    trees = [best_tree(matrix[:size, :size]) for matrix, size in zip(scores, sizes, strict=True)]

    roots = batch.word_rows[:, 0].tolist()
    head_rows = [root + head for root, heads in zip(roots, trees, strict=True) for head in (0, *heads)]
    labels = scorer.types(vectors, torch.arange(len(vectors), device=device), torch.tensor(head_rows, device=device))
    names = [model.config.types[0][label] for label in labels.argmax(1).tolist()]
    parses = ((heads, names[root + 1 : root + 1 + len(heads)]) for root, heads in zip(roots, trees, strict=True))
    return [next(parses) if sentence else None for sentence in encoded]
