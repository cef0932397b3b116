import pytest

from depmask.parsers import PARSERS


@pytest.fixture(autouse=True)
def toy_parser(monkeypatch):
    monkeypatch.setitem(PARSERS, "toy", "tests.parsers.toy_parser:ToyParser")
