import socket

import pytest

from tests.serving import toys


@pytest.fixture(scope="session")
def pets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pets")
    toys.save_detector(folder, ["cat", "chien é"])
    return folder


@pytest.fixture(scope="session")
def cars(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cars")
    toys.save_detector(folder, ["bus", "car", "van"], threshold=0.5, thresholds={"bus": 0.125, "van": 0.125})
    return folder


@pytest.fixture(scope="session")
def server(pets, tmp_path_factory):
    """The built-in server with the toy detector, which no test may change."""
    base = tmp_path_factory.mktemp("served") / "pets"
    toys.publish(pets, base, 1)
    with toys.serving(base) as running:
        yield running


@pytest.fixture
def closed_port():
    """A port of ours that refuses connections."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.fixture
def dead_proxy(closed_port, monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "grpc_proxy"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{closed_port}")
        monkeypatch.setenv(name.upper(), f"http://127.0.0.1:{closed_port}")
    for name in ("no_proxy", "NO_PROXY", "no_grpc_proxy"):
        monkeypatch.delenv(name, raising=False)
