import pytest


@pytest.fixture(scope="session")
def tiny_benepar(tmp_path_factory):
    from tests.parsers.tiny_benepar import save_tiny_benepar

    return save_tiny_benepar(tmp_path_factory.mktemp("benepar"))
