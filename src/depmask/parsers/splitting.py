"""Tokens and sentences for parsers that bring neither."""

from collections.abc import Sequence

from depmask.parsers.base import Sentence
from depmask.parsers.spacy import DEFAULT_MODEL, describe_pipeline, sentence_of


class SentenceSplitter:
    """spaCy's tokenizer, and the sentence recogniser of its small model, which is much quicker than its parser."""

    @staticmethod
    def describe() -> str:
        """The model's release, or a UserError that says how to install it."""
        return str(describe_pipeline(DEFAULT_MODEL).version)

    def __init__(self) -> None:
        import spacy

        others = ["tok2vec", "tagger", "parser", "attribute_ruler", "lemmatizer", "ner"]
        self._nlp = spacy.load(DEFAULT_MODEL, exclude=others)
        self._nlp.enable_pipe("senter")

    def split(self, paragraphs: Sequence[str]) -> list[list[Sentence]]:
        with self._nlp.memory_zone():
            docs = self._nlp.pipe(map(self._nlp.tokenizer, paragraphs))
            return [[sentence_of(span) for span in doc.sents] for doc in docs]
