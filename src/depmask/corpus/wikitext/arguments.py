"""A template's arguments, already rendered."""

import itertools


class Unrenderable(Exception):
    """The template is known, but not with these arguments."""


class Arguments:
    """Positional arguments have the keys "1", "2" and so on."""

    def __init__(self, values: dict[str, str]) -> None:
        self._values = values

    def get(self, *keys: str) -> str:
        """The first of these arguments that is not empty, or ""."""
        return next(filter(None, (self._values.get(key, "").strip() for key in keys)), "")

    def require(self, *keys: str) -> str:
        if value := self.get(*keys):
            return value
        raise Unrenderable

    @property
    def positional(self) -> list[str]:
        keys = itertools.takewhile(self._values.__contains__, map(str, itertools.count(1)))
        return [self._values[key].strip() for key in keys]
