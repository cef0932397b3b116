"""Templates for numbers and measures. A measure is given as its author wrote it, without the conversion."""

import functools
import re
from collections.abc import Callable
from importlib import resources
from typing import NamedTuple

from depmask.corpus.wikitext.arguments import Arguments, Unrenderable
from depmask.corpus.wikitext.marks import NOTE
from depmask.corpus.wikitext.tags import superscript

_NUMBER = re.compile(r"[-−+]?(?:\d[\d,]*+(?:\.\d*+)?|\.\d++)(?:(?:[-+]\d++)?/\d++|[-–]\d[\d,.]*+)?")
_RANGES = {
    **dict.fromkeys(("-", "–"), "–"),
    **dict.fromkeys(("to", "to(-)"), " to "),
    **dict.fromkeys(("and", "and(-)", "&"), " and "),
    **dict.fromkeys(("by", "x", "xx", "×", "*"), " by "),
    **dict.fromkeys(("+/-", "±"), " ± "),
    "or": " or ",
    ",": ", ",
}
_SCALES = {"e3": "thousand", "e6": "million", "e9": "billion", "e12": "trillion"}
# These show only the converted value.
_COMPUTED_DISPLAYS = {"out", "output only", "number", "output number only", "table", "tablecen", "unit", "unit2"}


class _Unit(NamedTuple):
    symbol: str
    singular: str
    plural: str
    scale: str


def _read_units() -> dict[str, _Unit]:
    units: dict[str, _Unit] = {}
    for line in resources.files(__package__).joinpath("units.tsv").read_text(encoding="utf-8").splitlines():
        if not line.startswith("#"):
            codes, symbol, name, scale = [*line.split("\t"), ""][:4]
            singular, _, plural = name.partition("/")
            unit = _Unit(symbol, singular.replace("~", ""), plural or singular.replace("~", "s"), scale)
            units |= dict.fromkeys(codes.split(), unit)
    return units


_UNITS = _read_units()


def _group_digits(number: str) -> str:
    match = re.fullmatch(r"([-−+]?)([0-9]{1,30})(\.\d+)?", number)
    return f"{match[1].replace('-', '−')}{int(match[2]):,}{match[3] or ''}" if match else number


def _unit(code: str) -> _Unit:
    if code in _UNITS:
        return _UNITS[code]
    match = re.fullmatch(r"(e3|e6|e9|e12)(.+)", code)
    if not match or match[2] not in _UNITS:
        raise Unrenderable
    return _UNITS[match[2]]._replace(scale=_SCALES[match[1]])


def _convert(default_abbreviation: str, arguments: Arguments) -> str:
    parts = arguments.positional
    if arguments.get("disp") in _COMPUTED_DISPLAYS or len(parts) < 2 or not _NUMBER.fullmatch(parts[0]):
        raise Unrenderable
    amount, at = _group_digits(parts[0]).replace("+", " ").strip(), 1
    while at + 2 < len(parts) and parts[at] in _RANGES and _NUMBER.fullmatch(parts[at + 1]):
        amount += _RANGES[parts[at]] + _group_digits(parts[at + 1])
        at += 2
    measures = [(amount, _unit(parts[at]))]
    # 6|ft|2|in is one height, whereas in 6|ft|2 the last number is a precision.
    if (
        at + 2 < len(parts)
        and _NUMBER.fullmatch(parts[at + 1])
        and parts[at + 2] in ("in", "oz", "lb", "ft", "yd", "ch")
    ):
        measures.append((parts[at + 1], _unit(parts[at + 2])))
    abbreviation = arguments.get("abbr") or default_abbreviation
    text = " ".join(_measure(amount, unit, abbreviation, arguments) for amount, unit in measures)
    if arguments.get("adj") == "mid" and len(parts) > at + 1 and parts[-1].startswith("-"):
        text += parts[-1]
    return text


def _measure(amount: str, unit: _Unit, abbreviation: str, arguments: Arguments) -> str:
    amount = f"{amount} {unit.scale}".rstrip()
    if abbreviation in ("on", "in", "yes") or (unit.symbol.startswith("°") and abbreviation != "off"):
        return f"{amount} {unit.symbol or unit.plural}"
    is_adjective = arguments.get("adj", "sing") in ("on", "mid", "yes")
    name = unit.singular if is_adjective or amount == "1" else unit.plural
    if arguments.get("sp") == "us":
        name = name.replace("metre", "meter").replace("litre", "liter")
    return f"{amount} {name}".replace(" ", "-") if is_adjective else f"{amount} {name}"


def _fraction(arguments: Arguments) -> str:
    # The mark becomes a space after a digit, so that 5{{frac|1|2}} does not read 51/2.
    match list(filter(None, arguments.positional)):
        case [denominator]:
            return f"{NOTE}1/{denominator}"
        case [numerator, denominator]:
            return f"({numerator})/{denominator}" if " " in numerator else f"{NOTE}{numerator}/{denominator}"
        case [whole, numerator, denominator]:
            return f"{whole} {numerator}/{denominator}"
    raise Unrenderable


def _value(arguments: Arguments) -> str:
    text = arguments.get("p") + _group_digits(arguments.require("1"))
    if (error := arguments.get("2")) and not arguments.get("3"):
        text += error if error.startswith("(") else f" ± {error}"
    if exponent := arguments.get("e"):
        text += f"×10{superscript(exponent)}"
    if unit := arguments.get("u", "ul"):
        text += f" {unit}"
    if per := arguments.get("up", "upl"):
        text += f"/{per}"
    return text + arguments.get("s")


def _money(sign: str, arguments: Arguments) -> str:
    return sign + _group_digits(arguments.get("1"))


def _gauge(arguments: Arguments) -> str:
    written = arguments.require("1")
    if written.lower() in ("sg", "ussg", "uksg"):
        return "1,435 mm"
    if not re.fullmatch(r"(?:[\d.]++ ?(?:mm|ft|in) ?)++", written):
        raise Unrenderable
    return " ".join(map(_group_digits, re.findall(r"[\d.]+|[a-z]+", written)))


def _ordinal(arguments: Arguments) -> str:
    number = arguments.require("1")
    return number + ("th" if number[-2:-1] == "1" else {"1": "st", "2": "nd", "3": "rd"}.get(number[-1], "th"))


_CURRENCIES = {
    "US$": "us$ usd",
    "A$": "a$ aud",
    "CA$": "ca$ cad",
    "NZ$": "nz$ nzd",
    "HK$": "hk$ hkd",
    "£": "gbp £",
    "€": "eur euro €",
    "¥": "jpy ¥ yen cny",
    "₹": "inr ₹",
}

RENDERERS: dict[str, Callable[[Arguments], str]] = {
    "convert": functools.partial(_convert, ""),
    "cvt": functools.partial(_convert, "on"),
    **dict.fromkeys(("frac", "sfrac", "fraction"), _fraction),
    **dict.fromkeys(("formatnum", "nts", "format price"), lambda arguments: _group_digits(arguments.require("1"))),
    **dict.fromkeys(("e", "x10^"), lambda arguments: f"×10{superscript(arguments.require('1'))}"),
    **dict.fromkeys(("railgauge", "track gauge"), _gauge),
    **{name: functools.partial(_money, sign) for sign, listed in _CURRENCIES.items() for name in listed.split()},
    "10^": lambda arguments: f"10{superscript(arguments.require('1'))}",
    "val": _value,
    "ordinal": _ordinal,
}
