import pytest

from tests.parsers.tiny_stanza import save_tiny_stanza


@pytest.fixture(scope="session")
def tiny_stanza(tmp_path_factory):
    return save_tiny_stanza(tmp_path_factory.mktemp("stanza"), tmp_path_factory.mktemp("stanza-data"))


@pytest.fixture(scope="session")
def tiny_benepar(tmp_path_factory):
    from tests.parsers.tiny_benepar import save_tiny_benepar

    return save_tiny_benepar(tmp_path_factory.mktemp("benepar"))
