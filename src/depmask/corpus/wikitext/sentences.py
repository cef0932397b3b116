"""Dropping the sentences that have a hole, and keeping their neighbours."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from depmask.corpus.wikitext.marks import ASIDE, BROKEN, DROP_REASONS, HOLES, UNFINISHED, UNKNOWN
from depmask.corpus.wikitext.tidy import tidy

_CLOSER = r"""["'”’)\]]"""
_MARK = re.compile(f"[{HOLES}]")
_MARKUP = re.compile(
    r"\||\{\{|\}\}|\[\[|\]\]|''|==|://|</?[A-Za-z][^<>]{0,200}>|</?ref|-->|&#?\w{2,10};|\( ?[,;]|\( \)| \(\)"
)
_MARKUP_SIGNS = ("|", "{", "}", "[[", "]]", "''", "==", "://", "<", "-->", "&", "( ", "(,", "(;", "()")
_DANGLING_END = re.compile(
    r"(?:[,;(=]|\b(?:the|an|of|by|and|or|as|that|with|to|is|are|was|were|includes?|including):?)$"
)
_OPENING_WORDS = "The|A|An|It|Its|In|On|At|He|She|They|His|Her|Their|This|These|There|After|By|For|As|When|However"
# A template stuck to a full stop is a footnote, and one before a sentence's evident first word is a box.
_BETWEEN_SENTENCES = re.compile(
    rf"(?:(?<=[.!?])|(?<=[.!?]{_CLOSER}))[{UNKNOWN}{ASIDE}]++(?= [A-Z\"“]|$)"
    rf"|(?:^|(?<=[.!?] ))(?:(?:{ASIDE} ?){{1,9}}+(?=[A-Z])"
    rf"|(?:[{UNKNOWN}{ASIDE}] ?){{1,9}}+(?=(?:{_OPENING_WORDS})[ ,]))"
)
_BOUNDARY_OR_BRACKET = re.compile(rf"[.!?](?=(?P<closers>{_CLOSER}{{0,3}}+) [\"'“‘(\[]?+(?P<next>[\w{HOLES}]))|[()]")
_ABBREVIATION = re.compile(
    r"(?:\b(?:[A-Za-z]|Mrs?|Ms|Dr|Prof|Rev|Hon|Sts?|Mt|Ft|Gen|Col|Capt|Cmdr|Lt|Maj|Sgt|Adm|Gov|Sen|Rep|Pres|Jr|Sr|Co|Corp"
    r"|Inc|Ltd|Bros|[Nn]os?|[Vv]ols?|[Ff]igs?|[Cc]h|Op|Art|pp|ca|cf|vs|viz|al|approx|est|fl|lit|ed|Ph|Jan|Feb|Aug|Sept?|Oct"
    r"|Nov|Dec)|\.)$"
)
_EVIDENT_START = re.compile(rf"(?:{_OPENING_WORDS})[ ,{HOLES}]")


@dataclass(frozen=True, slots=True)
class Prose:
    """A paragraph a line, and the reason and text of each sentence that was left out."""

    text: str
    dropped: list[tuple[str, str]]


def keep_sound_sentences(paragraphs: Iterable[str]) -> Prose:
    kept, dropped = [], []
    for paragraph in map(tidy, paragraphs):
        if _MARK.search(paragraph):
            paragraph = _BETWEEN_SENTENCES.sub("", paragraph)
        if _DANGLING_END.search(paragraph, max(len(paragraph) - 12, 0)):
            paragraph += UNFINISHED
        if _fault(paragraph):
            sound = []
            for sentence in _split_sentences(paragraph):
                if not (mark := _fault(sentence)):
                    sound.append(sentence)
                elif any(map(str.isalnum, sentence)):
                    dropped.append((DROP_REASONS[mark], _MARK.sub("[…]", sentence)))
            paragraph = " ".join(sound)
        if any(map(str.isalnum, paragraph)):
            kept.append(paragraph)
    return Prose("\n".join(kept), dropped)


def _fault(text: str) -> str | None:
    """The mark of what is wrong with `text`."""
    if mark := next((mark for mark in HOLES if mark in text), None):
        return mark
    # Looking for the signs first is several times quicker than the search.
    if any(sign in text for sign in _MARKUP_SIGNS) and _MARKUP.search(text):
        return BROKEN
    return BROKEN if text.count("(") > text.count(")") or text.startswith((",", ";", ")", ". ")) else None


def _split_sentences(paragraph: str) -> Iterator[str]:
    """In doubt this does not split: that costs a sound sentence, where a wrong split would keep half a broken one."""
    balanced = paragraph.count("(") == paragraph.count(")")
    start = depth = 0
    for match in _BOUNDARY_OR_BRACKET.finditer(paragraph):
        if match[0] in "()":
            depth = max(depth + (1 if match[0] == "(" else -1), 0) if balanced else 0
        elif depth <= match["closers"].count(")") and _ends_sentence(paragraph, match):
            yield paragraph[start : match.end("closers")]
            start = match.end("closers") + 1
    yield paragraph[start:]


def _ends_sentence(paragraph: str, stop: re.Match[str]) -> bool:
    if _ABBREVIATION.search(paragraph, max(stop.start() - 8, 0), stop.start()):
        return bool(_EVIDENT_START.match(paragraph, stop.start("next")))
    return not stop["next"].islower()
