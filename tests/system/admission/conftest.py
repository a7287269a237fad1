import os
from collections.abc import Iterator

import pytest

from apiserver import apiserver
from namespace import Namespace
from support import eventually
from webhooks import webhooks


@pytest.fixture(scope="session", autouse=True)
def cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    with (
        apiserver(tmp_path_factory.mktemp("apiserver")) as kubeconfig,
        webhooks(tmp_path_factory.mktemp("webhooks")) as configuration,
    ):
        os.environ["KUBECONFIG"] = str(kubeconfig)
        space = Namespace("webhooks")
        space.create(configuration)
        label = {"webhook/istio-native": ""}
        eventually(lambda: space.dry_run(label, {})["spec"].get("initContainers"))
        yield


@pytest.fixture(scope="session")
def injecting() -> Namespace:
    """A namespace with injection at its defaults."""
    space = Namespace("injecting")
    space.install_injection({})
    return space
