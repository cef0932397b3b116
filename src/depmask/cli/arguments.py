"""Derives a command's flags, `--config` keys and `--help` from its settings dataclass."""

import argparse
import dataclasses
import inspect
import typing
from collections.abc import Sequence
from typing import Any, Literal, TypeVar

from jsonargparse import ActionYesNo, ArgumentError, ArgumentParser

from depmask.errors import UserError
from depmask.runs.settings import REQUIRED, default_of, flag

Settings = TypeVar("Settings")

_METAVARS = {int: "N", float: "X", dict: "YAML"}


def parse_settings(command: str, settings_type: type[Settings], argv: Sequence[str]) -> Settings:
    """Build the settings from their defaults, then `--config` files, then flags, wherever those stand."""
    # jsonargparse applies arguments from left to right, which would let a late `--config` override flags.
    finder = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    finder.add_argument("--config", action="append", default=[], nargs="?", const="")
    # The deepspeed launcher spells this one flag with an underscore.
    found, others = finder.parse_known_args([argument.replace("--local_rank", "--local-rank") for argument in argv])
    try:
        parsed = _build_parser(command, settings_type).parse_args([f"--config={c}" for c in found.config] + others)
    except ArgumentError as error:
        fault = " ".join(str(error).replace('"<unicode string>"', ", ".join(found.config)).split())
        raise UserError(f"{fault} (see `depmask {command} --help`)") from error
    values = {}
    for field in dataclasses.fields(settings_type):  # type: ignore[arg-type]
        values[field.name] = parsed.get(field.name.upper()) or parsed.get(field.name)
        if default_of(field) is REQUIRED and values[field.name] in (None, [], ""):
            name = field.name.upper() if field.metadata["positional"] else flag(field.name)
            raise UserError(f"{name} is required: {field.metadata['help']} (see `depmask {command} --help`)")
    return settings_type(**values)


def _build_parser(command: str, settings_type: Any) -> ArgumentParser:
    """Return a parser with a flag for each setting, and an upper-case argument for each positional one."""
    # jsonargparse's own formatter would show Python's types.
    parser = ArgumentParser(formatter_class=argparse.HelpFormatter, exit_on_error=False, allow_abbrev=False)
    config_help = "a YAML file of these settings; flags override it, and --print_config prints the result"
    parser.add_argument("--config", action="config", metavar="FILE", help=config_help)
    parser._option_string_actions["--print_config"].help = argparse.SUPPRESS  # its metavar holds a backspace
    hints, needed = typing.get_type_hints(settings_type), []
    section: Any = parser
    for field in dataclasses.fields(settings_type):
        hint, is_required = hints[field.name], default_of(field) is REQUIRED
        default, metavar = None if is_required else default_of(field), _metavar(field.name, hint)
        text = field.metadata["help"]
        if default is not False and default not in (None, [], {}):
            text += f" (default: {'on' if default is True else default})"
        text = text.replace("%", "%%")
        options: dict[str, Any] = {"type": hint, "metavar": metavar}
        if is_list := typing.get_origin(hint) is list:
            options |= {"type": typing.get_args(hint)[0], "nargs": "*"}
        elif hint is bool:
            options = {"action": ActionYesNo(no_prefix="no-")}
        elif hint == bool | None:
            options = {"action": ActionYesNo(no_prefix="no-"), "nargs": "?"}
        if field.metadata["positional"]:
            # An absent positional would blank what a config file gave, so the two are kept apart.
            parser.add_argument(field.name.upper(), nargs="*" if is_list else "?", help=text)
            text, name = argparse.SUPPRESS, field.name.upper() + "..." * is_list
            needed.append(name if is_required else f"[{name}]")
        elif is_required:
            needed.append(f"{flag(field.name)} {metavar}")
        if title := field.metadata["section"]:
            section = parser.add_argument_group(title)
        section.add_argument(flag(field.name), default=default, help=text, **options)
    parser.usage = " ".join(["depmask", command, *needed, "[options]"])
    parser.description = inspect.getdoc(settings_type)
    return parser


def _metavar(name: str, hint: Any) -> str:
    """Return the word that stands for a flag's value in the help."""
    kind, inside = typing.get_origin(hint), [each for each in typing.get_args(hint) if each is not type(None)]
    if kind is Literal:
        return "|".join(map(str, inside))
    if kind and kind is not dict:  # a list, or a value that may be left unset
        return _metavar(name, inside[0])
    return _METAVARS.get(kind or hint, name.rpartition("_")[2].upper())
