"""The HTTP port of a service: /metrics, /livez and /readyz."""

import threading
from collections.abc import Iterable
from http import HTTPStatus
from http.server import ThreadingHTTPServer

import structlog
from prometheus_client import MetricsHandler

from hubbub_core.contracts.vocabulary import MONITOR_PORTS, RUN_MONITOR_PORT
from hubbub_core.errors import SettingsError
from hubbub_core.runtime.memory import tune_memory
from hubbub_core.runtime.service import Service, stop_on_signals
from hubbub_core.settings.servers import MonitorSettings


def start_service(name: str, settings: MonitorSettings, needs: Iterable[str]) -> Service:
    """For the main thread. The service answers its probes from now on, and stops on SIGTERM or Ctrl-C."""
    tune_memory()
    service = Service(name, settings.stuck_after_s, needs=needs)
    stop_on_signals(service.stop)
    threading.excepthook = lambda failure: service.fail(failure.exc_value)  # no thread may end in silence
    default_port = MONITOR_PORTS.get(name, RUN_MONITOR_PORT)
    try:
        port = serve_probes(service, settings.host, default_port if settings.port is None else settings.port)
    except SettingsError:
        if settings.port is not None:
            raise
        port = serve_probes(service, settings.host, 0)  # another replica on this machine has the default
    structlog.get_logger().info("probes", monitor=f"{settings.host}:{port}")
    return service


def serve_probes(service: Service, host: str, port: int) -> int:
    """In the background. Returns the port that it took."""
    probes = {"/livez": service.why_stuck, "/readyz": service.why_waiting}

    class Handler(MetricsHandler):
        timeout = 10

        def do_GET(self) -> None:  # noqa: N802
            path = self.path.partition("?")[0]
            if path == "/metrics":
                return super().do_GET()
            if path not in probes:
                return self.send_error(HTTPStatus.NOT_FOUND)
            troubles = probes[path]()
            self.send_response(HTTPStatus.SERVICE_UNAVAILABLE if troubles else HTTPStatus.OK)
            self.send_header("Content-Type", "text/plain; charset=utf-8")
            self.end_headers()
            self.wfile.write("".join(f"{line}\n" for line in troubles or ["ok"]).encode())
            return None

    try:
        server = ThreadingHTTPServer((host, port), Handler)
    except OSError as error:
        raise SettingsError(f"monitor: cannot listen on {host}:{port}: {error.strerror}") from None
    threading.Thread(target=server.serve_forever, args=(60,), daemon=True).start()
    return server.server_port
