import contextlib
import os
import shutil

import pytest

from tests.cluster.cluster import Cluster
from tests.cluster.control_plane import ControlPlane
from tests.cluster.images import build_image, flink_image
from tests.cluster.network import Network
from tests.cluster.store import CREDENTIALS, Store


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    """By their names in k8s/. Only spaCy's model is fetched: the others are a gigabyte."""
    folder = tmp_path_factory.mktemp("images")
    built = {"flink": flink_image()}
    for name in ("worker", "train"):
        (folder / name).mkdir()
        built[f"depmask-{name}"] = build_image(name, folder / name, MODELS="spacy")
    for image in built.values():
        image.env |= {"PYTHONPYCACHEPREFIX": "/bytecode", "OMP_NUM_THREADS": "1"}
        # Java's optimizing compiler would take more time than these short jobs do.
        image.env["JAVA_TOOL_OPTIONS"] = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
    yield built
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def bytecode(tmp_path_factory):
    """In place of what an image compiles as it is built."""
    return tmp_path_factory.mktemp("bytecode")


@pytest.fixture(scope="module")
def network():
    if os.geteuid():
        pytest.skip("network namespaces need root")
    with Network() as network:
        yield network


@pytest.fixture(scope="module")
def control_plane(network, tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("control-plane")) as control_plane:
        yield control_plane


@pytest.fixture(scope="module")
def store(network):
    with Store() as store:
        yield store


@pytest.fixture(scope="module")
def cluster(images, bytecode, network, control_plane, tmp_path_factory):
    control_plane.create("Secret", "depmask-storage", stringData=CREDENTIALS)
    folder = tmp_path_factory.mktemp("pods")
    with contextlib.closing(Cluster(control_plane, network, images, folder, {"/bytecode": bytecode})) as cluster:
        yield cluster
