import itertools
import os
from pathlib import Path

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

from devstack.audio import seconds
from devstack.cameras import RtspServer
from devstack.commands import Outcome
from devstack.deployment import Deployment
from devstack.process import NotInstalledError, free_port
from devstack.servers.pipeline import running_servers
from hubbub.cli.commands.demo import RECORDING
from hubbub.cli.main import main
from hubbub.models import Model
from hubbub_core.runtime.logs import configure_logging
from hubbub_ingest.decoding.files import read_whole

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
threadpool_limits(1, "blas")  # as the command does; with more threads, sums differ in their last bits
configure_logging()  # or a thread of the product would log to standard output, among what a command prints


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except NotInstalledError as missing:
        pytest.skip(str(missing))


pytest_runtest_setup = pytest_runtest_call


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"a skip is a failure in CI: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def _default_logging():
    """A command that ran in this process may have chosen another level."""
    configure_logging()


@pytest.fixture(scope="session")
def demo():
    """The demo's samples: a scream at 18 s, glass at 36 s and a shot at 54 s."""
    return read_whole(RECORDING)


@pytest.fixture(scope="session")
def model():
    return Model.load("default")


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("HUBBUB_TEST_DATA", Path(__file__).parents[2] / "shared"))
    if not (folder / "corpus" / "manifest.csv").exists():
        pytest.skip("set HUBBUB_TEST_DATA to a folder that holds corpus/ and acceptance/")
    return folder


@pytest.fixture
def hubbub_cli(capfd):
    def run(*arguments):
        capfd.readouterr()
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capfd.readouterr())

    return run


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    with running_servers(tmp_path_factory.mktemp("servers")) as servers:
        yield servers


@pytest.fixture(scope="session")
def deploy(servers, tmp_path_factory):
    """Each deployment has topics of its own."""
    numbers = itertools.count()

    def deployment(**settings):
        defaults = servers.settings(prefix=f"test{next(numbers)}", partitions=2)
        return Deployment(
            tmp_path_factory.mktemp("deployment"),
            **defaults | {"console": {"port": free_port()}} | settings,
        )

    return deployment


@pytest.fixture
def rtsp(tmp_path):
    with RtspServer(tmp_path).start() as server:
        yield server


@pytest.fixture
def rumble(demo):
    return seconds(demo, 66, 72)
