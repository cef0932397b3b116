"""Two ways to find damage in extracted text. Neither shares a rule or a line of code with the extractor."""

import re

import mwparserfromhell

LONG_SENTENCE_WORDS = 10

SYMPTOMS = {
    "markup": re.compile(
        r"\{\{|\}\}|\[\[|\]\]|''|\{\||\|\}|\w\|\w|</?[a-zA-Z]+[ />]|&[a-z]+;|&#\d+;|\b\d+px\b|\bthumb\||==|\\[a-z]{2,}"
        r"|https?://|\bformula_\d|\b(?:Category|File|Image):\S|__[A-Z]+__|[\x00-\x08]"
    ),
    "emptied brackets": re.compile(r"""\(\s*[,;:]|[,;:]\s*\)|(?<!\w)\(\W*\)|\(\s|\s\)|\[\s*\]|(?<!\S)""(?!\w)"""),
    "hole": re.compile(
        r"\w\s+[,;]|\w\s+\.(?!\s?\.|\w)|,\s*[,;]|,\.(?!\.)|\b(?:At|With|the|an|approximately|than)[,.](?:\s|$)"
        r"|\b(?:an?|the) (?:\w+ )?(?:area|height|length|depth|elevation|altitude|distance|speed|total|average) of[,.]"
        r"|\b(?:is|are|was|about|over) (?:wide|tall|(?:north|south|east|west) of)[,.]|\b(?:from to|between and|of of)\b"
    ),
}
_SENTENCE_BREAK = re.compile(r"""(?:(?<=[.!?])|(?<=[.!?]["”)]))\s+(?=["“(]?[A-Z])|\n""")
_WANTS_MORE = re.compile(r"\b(?:of|at|to|by|is|are|was|were|about|from|than|the|a|an|over|with|has|approximately) $")


def long_sentences(text):
    return [sentence for sentence in _SENTENCE_BREAK.split(text) if len(sentence.split()) >= LONG_SENTENCE_WORDS]


def symptom(sentence):
    """The kind of damage that shows on a sentence's surface, or None."""
    return next((kind for kind, pattern in SYMPTOMS.items() if pattern.search(sentence)), None)


def closed_gaps(wikitext):
    """How a sentence would read if the template or formula that follows a word such as "of" were simply cut out."""
    nodes = mwparserfromhell.parse(wikitext, skip_style_tags=True).nodes
    gaps = []
    for before, node, after in zip(nodes, nodes[1:], nodes[2:], strict=False):
        carries_words = isinstance(node, mwparserfromhell.nodes.Template) or str(node).startswith("<math")
        if carries_words and all(isinstance(side, mwparserfromhell.nodes.Text) for side in (before, after)):
            left, right = _words(str(before))[-3:], _words(str(after))[:2]
            if _WANTS_MORE.search(str(before)) and len(left) + len(right) >= 4:
                gaps.append(" ".join(left + right))
    return gaps


def find_defects(text, gaps):
    """The kind and text of each long sentence that shows a symptom or one of its page's `closed_gaps`."""
    defects = []
    for sentence in long_sentences(text):
        words = f" {' '.join(_words(sentence))} "
        if kind := symptom(sentence) or (any(f" {gap} " in words for gap in gaps) and "hole"):
            defects.append((kind, sentence))
    return defects


def _words(text):
    return re.findall(r"\w+|[.,]", text)
