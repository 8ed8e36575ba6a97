"""Real Kafka, Triton and MinIO as local processes on loopback. Each has the settings that reach it."""

import contextlib
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from devstack.certificates import Certificates
from devstack.process import TOOLS, NotInstalledError, Process, free_port, http_get, installed
from devstack.servers.kafka import Kafka
from hubbub_core.models.profile import SHIPPED_REPOSITORY


class Triton(Process):
    def __init__(
        self, folder: Path, certificates: Certificates | None = None, repository: Path = SHIPPED_REPOSITORY
    ) -> None:
        if not (TOOLS / "triton" / "installed").exists():
            raise NotInstalledError("Triton is not installed: run tools/install_servers.sh")
        home = TOOLS / "triton"
        packages = next(home.glob("lib/python3.*/site-packages")).resolve()
        python = packages.parent.name.removeprefix("python")
        server, backends = packages / "pytriton" / "tritonserver", folder / "backends"
        shutil.copytree(server / "backends" / "python", backends / "python")
        shutil.copy(server / "python_backend_stubs" / python / "triton_python_backend_stub", backends / "python")
        shutil.copytree(Path(__file__).with_name("triton_backend"), backends / "onnxruntime")

        port, self.http_port = free_port(), free_port()
        self.settings = {"address": f"127.0.0.1:{port}"}
        self._memory_prefix = f"hubbub{port}_"
        command: list[object] = [
            server / "bin" / "tritonserver",
            "--model-repository",
            repository,
            "--backend-directory",
            backends,
        ]
        command += ["--grpc-address", "127.0.0.1", "--grpc-port", port, "--allow-metrics", "false"]
        command += ["--http-address", "127.0.0.1", "--http-port", self.http_port]
        command += ["--backend-config", f"python,shm-region-prefix-name={self._memory_prefix}"]
        if certificates:
            command += ["--grpc-use-ssl", "true", "--grpc-server-cert", certificates.cert]
            command += ["--grpc-server-key", certificates.key]
            self.settings["ca_file"] = str(certificates.ca)
        environment = {
            "PATH": f"{home / 'bin'}:/usr/bin:/bin",
            "LD_LIBRARY_PATH": f"{home / 'lib'}:{packages / 'nvidia_pytriton.libs'}",
            "OPENBLAS_NUM_THREADS": "1",
            "ORT_DISABLE_TELEMETRY": "1",
        }
        super().__init__("triton", folder, port, command, environment)

    def is_ready(self) -> bool:
        return http_get(self.http_port, "/v2/health/ready")[0] == 200

    def kill(self) -> None:
        super().kill()
        for region in Path("/dev/shm").glob(f"{self._memory_prefix}*"):  # a killed server leaves them behind
            region.unlink()


class Minio(Process):
    def __init__(self, folder: Path, certificates: Certificates | None = None) -> None:
        port, password = free_port(), secrets.token_hex(12)
        self.settings = {"url": f"http://127.0.0.1:{port}", "access_key": "hubbub", "secret_key": password}
        command: list[object] = [
            installed("minio"),
            "server",
            folder / "minio",
            "--address",
            f"127.0.0.1:{port}",
            "--quiet",
        ]
        command += ["--certs-dir", certificates.cert.parent if certificates else folder / "no-certificates"]
        if certificates:
            self.settings |= {"url": f"https://127.0.0.1:{port}", "ca_file": str(certificates.ca)}
        environment = {
            "MINIO_ROOT_USER": "hubbub",
            "MINIO_ROOT_PASSWORD": password,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
        }
        super().__init__("minio", folder, port, command, environment)


class Servers(NamedTuple):
    kafka: Kafka
    triton: Triton
    minio: Minio

    def settings(self, **kafka: object) -> dict[str, Any]:
        """Clips are on for unlisted cameras, because tests and benchmarks publish audio under names of their own."""
        servers = {"kafka": self.kafka.settings | kafka, "triton": self.triton.settings, "s3": self.minio.settings}
        return servers | {"clips": {"unlisted": True}}


@contextlib.contextmanager
def running_servers(folder: Path, certificates: Certificates | None = None) -> Iterator[Servers]:
    with contextlib.ExitStack() as running:
        servers = Servers(
            running.enter_context(Kafka(folder, certificates).launch()),
            running.enter_context(Triton(folder, certificates).launch()),
            running.enter_context(Minio(folder, certificates).launch()),
        )
        for server in servers:
            server.wait_until_ready()
        yield servers
