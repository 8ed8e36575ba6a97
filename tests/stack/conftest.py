import itertools

import pytest

from tests.support.audio import seconds
from tests.support.cameras import RtspServer
from tests.support.deployment import Deployment
from tests.support.servers import running_servers

_numbers = itertools.count()


@pytest.fixture(scope="package")
def servers(tmp_path_factory):
    with running_servers(tmp_path_factory.mktemp("servers")) as servers:
        yield servers


@pytest.fixture(scope="package")
def deploy(servers, tmp_path_factory):
    """Each deployment has topics of its own."""

    def deployment(**settings):
        defaults = servers.settings(prefix=f"test{next(_numbers)}", partitions=2)
        return Deployment(tmp_path_factory.mktemp("deployment"), **defaults | settings)

    return deployment


@pytest.fixture
def rtsp(tmp_path):
    with RtspServer(tmp_path).start() as server:
        yield server


@pytest.fixture
def rumble(demo):
    return seconds(demo, 66, 72)
