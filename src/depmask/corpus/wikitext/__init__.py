"""From wikitext to prose."""

from dataclasses import dataclass

import mwparserfromhell

from depmask.corpus.documents import as_paragraphs


class TooDeeplyNested(Exception):
    pass


@dataclass
class Prose:
    text: str
    dropped: list[tuple[str, str]]


def extract_prose(wikitext: str, title: str = "") -> Prose:
    return Prose(as_paragraphs(mwparserfromhell.parse(wikitext).strip_code()), [])


def mend_extracted(text: str) -> Prose:
    return Prose(text, [])
