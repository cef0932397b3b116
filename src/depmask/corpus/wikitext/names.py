"""Templates for names: foreign ones, ships, cited authors, and chemical and musical symbols."""

import functools
import re
from collections.abc import Callable

from depmask.corpus.wikitext.arguments import Arguments, Unrenderable

_LANGUAGES = dict(
    entry.split(" ", 1)
    for entry in (  # noqa: SIM905
        "af Afrikaans,am Amharic,ang Old English,ar Arabic,az Azerbaijani,be Belarusian,ber Berber,bg Bulgarian,"
        "bn Bengali,bo Tibetan,bs Bosnian,ca Catalan,cs Czech,cy Welsh,da Danish,de German,el Greek,en English,"
        "es Spanish,et Estonian,eu Basque,fa Persian,fi Finnish,fr French,ga Irish,gd Scottish Gaelic,gl Galician,"
        "grc Ancient Greek,gu Gujarati,he Hebrew,hi Hindi,hr Croatian,hu Hungarian,hy Armenian,id Indonesian,"
        "is Icelandic,it Italian,ja Japanese,ka Georgian,kk Kazakh,km Khmer,kn Kannada,ko Korean,ku Kurdish,la Latin,"
        "lt Lithuanian,lv Latvian,mi Māori,mk Macedonian,ml Malayalam,mn Mongolian,mr Marathi,ms Malay,mt Maltese,"
        "my Burmese,ne Nepali,nl Dutch,no Norwegian,non Old Norse,ota Ottoman Turkish,pa Punjabi,pl Polish,ps Pashto,"
        "pt Portuguese,ro Romanian,ru Russian,rus Russian,sa Sanskrit,sh Serbo-Croatian,sk Slovak,sl Slovene,"
        "sq Albanian,sr Serbian,sv Swedish,sw Swahili,ta Tamil,te Telugu,th Thai,tl Tagalog,tr Turkish,uk Ukrainian,"
        "ur Urdu,uz Uzbek,vi Vietnamese,yi Yiddish,zh Chinese"
    ).split(",")
)
_SHIP_PREFIXES = "USS USNS USCGC USAT HMS HMAS HMCS HMNZS HMT HMY HSwMS HNLMS RMS RFA SS SMS MS MV RV PS INS ARA"
_ACCIDENTALS = {"flat": "♭", "b": "♭", "sharp": "♯", "#": "♯", "natural": "♮"}


def labelled(code: str, arguments: Arguments, text_key: str = "1") -> str:
    """A foreign name after the name of its language, where that is a common one."""
    text = arguments.require(text_key, "text")
    language = _LANGUAGES.get(code.partition("-")[0])
    return f"{language}: {text}" if language and arguments.get("label") != "none" else text


def _chinese(arguments: Arguments) -> str:
    text = arguments.require("c", "s", "t", "1", "p")
    return text if arguments.get("labels") == "no" else f"Chinese: {text}"


def _japanese(order: str, arguments: Arguments) -> str:
    """The first of the English, Japanese and romanised forms, in `order`, with the others in brackets."""
    first, *others = [form for key in order if (form := arguments.get(key))] or [arguments.require("1")]
    return f"{first} ({', '.join(others)})" if others else first


def _interlanguage_link(arguments: Arguments) -> str:
    # The language code once came first.
    title_key = "2" if re.fullmatch(r"[a-z]{2}", arguments.get("1")) else "1"
    return arguments.require("lt", title_key)


def _ship(prefix: str, parts: list[str]) -> str:
    """`parts` are the name, the hull number or year, and a code for which of them and the prefix to show."""
    name, number, shown = [*parts, "", "", ""][:3]
    if not name:
        raise Unrenderable
    words = {"1": [number], "2": [name], "3": [name, number and f"({number})"], "6": [prefix, name]}
    return " ".join(filter(None, words.get(shown, [prefix, name, number and f"({number})"])))


def _prefixed_ship(prefix: str, arguments: Arguments) -> str:
    return _ship(prefix, arguments.positional)


def _ship_class(arguments: Arguments) -> str:
    name, kind, shown = arguments.require("1"), arguments.require("2"), arguments.get("3")
    return {"4": f"{name} class", "5": name}.get(shown, f"{name}-class {kind}")


def _cited_authors(arguments: Arguments) -> str:
    if len(arguments.positional) < 2:
        raise Unrenderable
    *authors, year = arguments.positional
    return f"{' & '.join(authors) if len(authors) < 3 else f'{authors[0]} et al.'} ({year})"


def _accidental(arguments: Arguments) -> str:
    if arguments.get("1") not in _ACCIDENTALS:
        raise Unrenderable
    return _ACCIDENTALS[arguments.get("1")]


RENDERERS: dict[str, Callable[[Arguments], str]] = {
    **dict.fromkeys(("langx", "lang-x"), lambda arguments: labelled(arguments.get("1"), arguments, "2")),
    **dict.fromkeys(("zh", "lang-zh"), _chinese),
    "nihongo": functools.partial(_japanese, "123"),
    "nihongo3": functools.partial(_japanese, "321"),
    "nihongo krt": functools.partial(_japanese, "231"),
    **dict.fromkeys(("ill", "illm", "interlanguage link", "interlanguage link multi"), _interlanguage_link),
    **{prefix.lower(): functools.partial(_prefixed_ship, prefix) for prefix in _SHIP_PREFIXES.split()},
    "ship": lambda arguments: _ship(arguments.get("1"), arguments.positional[1:]),
    **dict.fromkeys(("sclass", "sclass2", "sclass-", "sclass2-"), _ship_class),
    **dict.fromkeys(("chem", "sic", "not a typo", "as written"), lambda arguments: "".join(arguments.positional)),
    "chem2": lambda arguments: arguments.require("1"),
    "harvtxt": _cited_authors,
    "music": _accidental,
}
