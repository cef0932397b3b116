import pytest

from depmask.pretrain.job import pretrain
from depmask.pretrain.settings import PretrainSettings
from tests.pretrain.toy import SHORT_RUN, write_corpus


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus"))


@pytest.fixture(scope="session")
def short_run(corpus, tiny_encoder):
    return SHORT_RUN | {"shards": corpus, "encoder": str(tiny_encoder)}


@pytest.fixture(scope="session")
def train(short_run):
    """A run on one rank, in this process."""

    def run(output, **changes):
        pretrain(PretrainSettings(**short_run | {"output": str(output)} | changes))
        return output

    return run


@pytest.fixture(scope="session")
def reference(train, tmp_path_factory):
    """The output of an unbroken run with no ZeRO."""
    return train(tmp_path_factory.mktemp("reference"))
