"""A program that a test starts, stops, kills or freezes."""

import contextlib
import itertools
import os
import random
import shutil
import signal
import socket
import subprocess
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Self

TOOLS = Path(__file__).parents[1] / ".tools"
# Below those that the system gives to outgoing connections, one of which could take the port of a server that is
# away. Each pytest worker has a range of its own.
_FIRST_PORT = 12_000 + 2_500 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw7")[2:]) % 8)
_ports = itertools.cycle(random.sample(range(_FIRST_PORT, _FIRST_PORT + 2_500), 2_500))


class NotInstalledError(Exception):
    """A program is missing. A test that needs it is skipped."""


def free_port() -> int:
    for port in _ports:
        with contextlib.suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
            break
    return port


def installed(program: str) -> str:
    path = shutil.which(program, path=f"{TOOLS / 'bin'}{os.pathsep}{os.environ['PATH']}")
    if not path:
        raise NotInstalledError(f"{program} is not installed: run tools/install_servers.sh")
    return path


def wait_until[Result](
    condition: Callable[[], Result | None],
    what: str | Callable[[], object],
    timeout_s: float = 120,
    every_s: float = 0.1,
) -> Result:
    """The first true value of `condition`."""
    deadline_s = time.monotonic() + timeout_s
    while not (value := condition()):
        if time.monotonic() > deadline_s:
            raise AssertionError(f"gave up waiting for {what() if callable(what) else what}")
        time.sleep(every_s)
    return value


def is_listening(port: int) -> bool:
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def http_get(port: int, path: str) -> tuple[int, str]:
    """(status, text), with status 0 when nothing answers."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"http://127.0.0.1:{port}{path}", timeout=5) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return 0, ""


class Process:
    """It has a process group of its own, so that a signal reaches its children too, and nothing else."""

    def __init__(
        self,
        name: str,
        folder: Path,
        port: int,
        command: Iterable[object],
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self.name, self.folder, self.port = name, folder, port
        self.command, self.environment = [str(word) for word in command], dict(environment or {})
        self.log_path = folder / f"{name}.log"
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def process(self) -> subprocess.Popen[bytes]:
        assert self._process, f"{self.name} has not been launched"
        return self._process

    def is_ready(self) -> bool:
        return is_listening(self.port)

    def launch(self) -> Self:
        with self.log_path.open("a") as log:
            self._process = subprocess.Popen(
                self.command,
                cwd=self.folder,
                env=os.environ | self.environment,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return self

    def wait_until_ready(self) -> Self:
        wait_until(lambda: not self.is_running or self.is_ready(), lambda: f"{self.name}:\n{self.log()[-3000:]}")
        assert self.is_running, self.log()[-3000:]
        return self

    def start(self) -> Self:
        return self.launch().wait_until_ready()

    @property
    def pid(self) -> int:
        assert self.process
        return self.process.pid

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def stop(self) -> int:
        self.process.terminate()
        return self.process.wait(60)

    def kill(self) -> None:
        if self.is_running:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    @contextlib.contextmanager
    def away(self) -> Iterator[None]:
        self.kill()
        try:
            yield
        finally:
            self.start()

    @contextlib.contextmanager
    def hung(self) -> Iterator[None]:
        os.killpg(self.process.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.killpg(self.process.pid, signal.SIGCONT)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
