import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pytest

from cluster import NodeNamespace
from support import run


@pytest.fixture(scope="session")
def node(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Starts Kubernetes, which ends with `isolate`. Its logs are in the folder returned."""
    folder = tmp_path_factory.mktemp("node")
    run(Path(__file__).with_name("start-node"), folder)
    os.environ["KUBECONFIG"] = str(folder / "kubeconfig")
    return folder


@pytest.fixture(scope="session")
def namespace(node: Path) -> Callable[..., NodeNamespace]:
    return partial(NodeNamespace, node=node)
