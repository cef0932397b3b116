"""Tokens and sentences for parsers that bring neither."""

from collections.abc import Sequence
from typing import Any

from depmask.parsers.base import Sentence
from depmask.parsers.spacy import DEFAULT_MODEL, describe_pipeline, sentence_of

# spaCy keeps every word that it has seen. A memory zone would forget them sooner, but halves the speed.
_MOST_KNOWN_WORDS = 100_000


class SentenceSplitter:
    """spaCy's tokenizer, and the sentence recogniser of its small model, which is much quicker than its parser."""

    @staticmethod
    def describe() -> str:
        """The model's release, or a UserError that says how to install it."""
        return str(describe_pipeline(DEFAULT_MODEL).version)

    def __init__(self) -> None:
        self._nlp: Any = None

    def split(self, paragraphs: Sequence[str]) -> list[list[Sentence]]:
        if self._nlp is None or len(self._nlp.vocab) > _MOST_KNOWN_WORDS:
            self._nlp = _load()
        docs = self._nlp.pipe(map(self._nlp.tokenizer, paragraphs))
        return [[sentence_of(span) for span in doc.sents] for doc in docs]


def _load() -> Any:
    import spacy

    nlp = spacy.load(DEFAULT_MODEL, exclude=["tok2vec", "tagger", "parser", "attribute_ruler", "lemmatizer", "ner"])
    nlp.enable_pipe("senter")
    return nlp
