"""Templates for dates. One that depends on the day of reading, such as {{age}}, is left unknown."""

import functools
import re
from collections.abc import Callable

from depmask.corpus.wikitext.arguments import Arguments, Unrenderable

# Not the calendar module's, which follow the locale.
_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905


def _month(value: str) -> str:
    for number, name in enumerate(_MONTHS, 1):
        if value.lstrip("0") == str(number) or value.title() in (name, name[:3]):
            return name
    raise Unrenderable


def _spell(year: str, month: str, day: str, *, day_first: bool) -> str:
    if not month:
        return year
    if not day:
        return f"{_month(month)} {year}"
    day = day.lstrip("0")
    return f"{day} {_month(month)} {year}" if day_first else f"{_month(month)} {day}, {year}"


def _date_in_parts(arguments: Arguments) -> str:
    year, month, day = arguments.require("1", "year"), arguments.get("2", "month"), arguments.get("3", "day")
    return _spell(year, month, day, day_first=arguments.get("df").lower().startswith("y"))


def _date(arguments: Arguments) -> str:
    written = arguments.require("1")
    iso = re.fullmatch(r"(\d{4})-(\d\d)-(\d\d)", written)
    return _spell(iso[1], iso[2], iso[3], day_first=arguments.get("2").lower() != "mdy") if iso else written


def _as_of(arguments: Arguments) -> str:
    if alternative := arguments.get("alt"):
        return alternative
    day_first = arguments.get("df").lower() != "us"
    date = _spell(arguments.require("1"), arguments.get("2"), arguments.get("3"), day_first=day_first)
    lead = "" if arguments.get("bare") else "Since" if arguments.get("since") else "As of"
    words = (lead.lower() if arguments.get("lc") else lead, arguments.get("pre"), date)
    return " ".join(filter(None, words)) + arguments.get("post")


def _old_style(arguments: Arguments) -> str:
    day, year = arguments.require("1"), arguments.require("2")
    return f"{day}, {year}" if day[-1].isdigit() else f"{day} {year}"


def _abbreviated(abbreviation: str, arguments: Arguments) -> str:
    return f"{abbreviation} {'–'.join(filter(None, arguments.positional[:2]))}".rstrip()


RENDERERS: dict[str, Callable[[Arguments], str]] = {
    **dict.fromkeys(
        ("birth date", "birth date and age", "bda", "dob", "death date", "death date and age", "dda"), _date_in_parts
    ),
    **dict.fromkeys(("start date", "start date and age", "end date", "film date", "dts"), _date_in_parts),
    **dict.fromkeys(("as of", "asof"), _as_of),
    **dict.fromkeys(("circa", "c.", "ca"), functools.partial(_abbreviated, "c.")),
    **dict.fromkeys(("floruit", "fl", "fl."), functools.partial(_abbreviated, "fl.")),
    **dict.fromkeys(("reign", "r."), functools.partial(_abbreviated, "r.")),
    **dict.fromkeys(("oldstyledate", "old style date"), _old_style),
    "date": _date,
}
