"""The record that every reader yields."""

from dataclasses import dataclass

from depmask.syntax.trees import Tree


@dataclass(frozen=True, slots=True)
class Document:
    """Prose with a paragraph a line, and its trees where the input (CoNLL-U) brings them."""

    id: str
    title: str
    text: str
    trees: list[Tree] | None = None
