"""Tokens and sentences for parsers that bring neither."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from depmask.errors import UserError
from depmask.parsers.base import Sentence
from depmask.parsers.guillemets import bind_closing_guillemets, has_guillemet
from depmask.parsers.spacy import UNUSED_COMPONENTS, describe_pipeline, small_model, widen_tokenizer_cache
from depmask.parsers.spacy_arrays import bounds_of, embed_each_kind_once, sentence_spans, strings_of

# spaCy keeps every word that it has seen. A memory zone would forget them sooner, but turns the tokenizer's cache off.
_MOST_KNOWN_WORDS = 200_000
_COLUMNS = ["ORTH", "SPACY", "SENT_START"]


class SentenceSplitter:
    """spaCy's tokenizer, and the sentence recogniser of its small model, which is much quicker than its parser."""

    @staticmethod
    def describe(language: str = "en") -> str:
        """The model's release, or a UserError that says how to install it."""
        return str(describe_pipeline(_model_for(language)).version)

    def __init__(self, language: str = "en", binds_guillemets: bool = True) -> None:
        self._language, self._binds_guillemets = language, binds_guillemets
        self._nlp: Any = None

    def split(self, paragraphs: Sequence[str]) -> list[list[Sentence]]:
        """The same sentences as `nlp.pipe` gives, with no Python object made for a token."""
        if self._nlp is None or len(self._nlp.vocab) > _MOST_KNOWN_WORDS:
            self._nlp = _load(_model_for(self._language))
        docs = list(map(self._tokenize, paragraphs))
        if not any(docs):
            return [[] for _ in docs]
        tokens = np.concatenate([doc.to_array(_COLUMNS) for doc in docs])
        words, spaces = strings_of(self._nlp.vocab, tokens[:, 0]), tokens[:, 1].astype(bool).tolist()
        fixed = tokens[:, 2].view(np.int64)
        is_likely = np.concatenate(self._nlp.get_pipe("senter").model.predict(docs)).argmax(axis=1) == 1
        spans = sentence_spans(np.where(fixed, fixed == 1, is_likely), bounds_of(docs))
        return [[Sentence(words[span], spaces[span]) for span in each] for each in spans]

    def _tokenize(self, paragraph: str) -> Any:
        doc = self._nlp.tokenizer(paragraph)
        return bind_closing_guillemets(doc) if self._binds_guillemets and has_guillemet(paragraph) else doc


def _model_for(language: str) -> str:
    if not (model := small_model(language)):
        raise UserError(f"spaCy has no model that finds sentences in {language}; parse with a pipeline of your own")
    return model


def _load(model: str) -> Any:
    import spacy
    from thinc.api import use_ops

    with use_ops("numpy", use_blis=False):
        nlp: Any = spacy.load(model, exclude=["tok2vec", "parser", *(set(UNUSED_COMPONENTS) - {"senter"})])
    widen_tokenizer_cache(nlp)
    if isinstance(nlp.tokenizer, spacy.tokenizer.Tokenizer):
        # For each new word spaCy works out some twenty attributes in Python, and the recogniser reads four.
        extract = nlp.get_pipe("senter").model.get_ref("tok2vec").get_ref("embed").layers[0]
        read, getters = set(map(spacy.attrs.intify_attr, extract.attrs["columns"])), nlp.vocab.lex_attr_getters
        nlp.vocab.lex_attr_getters = {attribute: getters[attribute] for attribute in getters.keys() & read}
    embed_each_kind_once(nlp.get_pipe("senter").model)
    return nlp
