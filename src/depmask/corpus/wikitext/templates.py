"""What each template leaves in a sentence: words, nothing, or a hole."""

import functools
import re
from collections.abc import Callable
from importlib import resources

from depmask.corpus.wikitext import dates, names, quantities
from depmask.corpus.wikitext.arguments import Arguments, Unrenderable
from depmask.corpus.wikitext.marks import ASIDE, FORMULA, NOTE, QUOTATION, UNKNOWN
from depmask.corpus.wikitext.tags import superscript

Renderer = Callable[[Arguments], str]

_MARKS = {"<note>": NOTE, "<aside>": ASIDE, "<formula>": FORMULA}
_PLACEHOLDER = re.compile(r"\{([\w |]+)\}")
_NAME = re.compile(r"\s*+(?:(?:safe)?subst:|template:)?+(formatnum(?=:)|#tag:\s*+ref|[^|]*+)", re.IGNORECASE)
_FAMILIES = {
    NOTE: re.compile(
        r"(?:infobox|defaultsort|displaytitle|use \w+ (?:dates|english|spelling)|redirect|other ?uses).*"
        r"|(?:pp-|efn-|sfn|ref ?harv).*"
        r"|.*(?:[ -]inline|[ -]needed|-stub|sidebar|navbox|infobox|taxobox)"
    ),
    ASIDE: re.compile(r"(?:ipa|pron|audio|respell)(?:[-a-z0-9]*)"),
}
# Maintenance tags are legion, but nearly all have a date and no other argument that is shown.
_MAINTENANCE = re.compile(
    r"(?:\|\s*+reason\s*+=[^|]*+)?\|\s*+date\s*+=\s*+[A-Za-z]++ \d{4}\s*+(?:\|\s*+reason\s*+=[^|]*+)?"
)


def _from_pattern(pattern: str) -> Renderer:
    return lambda arguments: _PLACEHOLDER.sub(lambda match: arguments.require(*match[1].split("|")), pattern)


def _read_table() -> dict[str, str | Renderer]:
    table: dict[str, str | Renderer] = {}
    for line in resources.files(__package__).joinpath("templates.tsv").read_text(encoding="utf-8").splitlines():
        if line and not line.startswith("#"):
            pattern, listed = line.split("\t")
            pattern = pattern.replace("␣", " ").replace("«", QUOTATION).replace("»", "\n")
            table |= dict.fromkeys(listed.split(", "), _MARKS.get(pattern) or _from_pattern(pattern))
    return table


TEMPLATES: dict[str, str | Renderer] = {
    **_read_table(),
    **dates.RENDERERS,
    **names.RENDERERS,
    **quantities.RENDERERS,
    "sup": lambda arguments: superscript(arguments.require("1")),
}


def stand_in(call: str) -> str | None:
    """The mark for a template, given the text between its braces, or None if it has words to render."""
    match = _NAME.match(call)
    assert match
    entry = _look_up(match[1][:100])
    if entry == UNKNOWN and _MAINTENANCE.fullmatch(call, match.end()):
        return NOTE
    if entry == ASIDE and re.search(r"display\s*+=\s*+title", call):
        return NOTE
    return entry if isinstance(entry, str) else None


def render_template(name: str, values: dict[str, str]) -> str:
    match = _NAME.match(name)
    assert match
    if name.startswith(":", match.end()):  # a parser function's first argument follows a colon
        values = {"1": name[match.end() + 1 :]}
    entry = _look_up(match[1][:100])
    try:
        return entry if isinstance(entry, str) else entry(Arguments(values))
    except Unrenderable:
        return UNKNOWN


@functools.lru_cache(maxsize=4096)
def _look_up(name: str) -> str | Renderer:
    name = " ".join(name.replace("_", " ").lower().split())
    if name in TEMPLATES:
        return TEMPLATES[name]
    if name.startswith("lang-"):
        return functools.partial(names.labelled, name.removeprefix("lang-"))
    if name.startswith("script/"):
        return TEMPLATES["nowrap"]
    return next((mark for mark, family in _FAMILIES.items() if family.fullmatch(name)), UNKNOWN)
