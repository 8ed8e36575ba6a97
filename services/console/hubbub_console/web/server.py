"""Serves the console over HTTP."""

import asyncio
import socket

import structlog
import uvicorn

from hubbub_console.console import Console
from hubbub_console.store.accounts import FIRST_USER
from hubbub_console.web.app import make_app
from hubbub_console.web.render import compile_templates
from hubbub_core.errors import SettingsError
from hubbub_core.runtime.service import Service
from hubbub_core.settings.servers import ConsoleSettings

log = structlog.get_logger()


def start_web(console: Console, service: Service, *, any_port_will_do: bool = False) -> tuple[str, str | None]:
    """Returns its address, and on the very first start the admin's password."""
    settings = console.settings.console
    config = uvicorn.Config(
        make_app(console, service.stopping),
        log_config=None,
        access_log=False,
        server_header=False,
        lifespan="off",
        ws="none",
        forwarded_allow_ips=settings.trusted_proxies,
        ssl_certfile=settings.cert_file,
        ssl_keyfile=settings.key_file,
        timeout_graceful_shutdown=2,
    )
    try:
        config.load()
    except OSError as error:
        raise SettingsError(f"console: cert_file or key_file: {error.strerror or error}") from None
    listener, server = _listen(settings, any_port_will_do), uvicorn.Server(config)
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    url = f"http{'s' if settings.cert_file else ''}://{host}:{listener.getsockname()[1]}/"
    console.links.listening_url = url

    async def serve() -> None:
        serving = asyncio.create_task(server.serve([listener]))
        while not (await asyncio.wait([serving], timeout=0.25))[0]:
            service.beat()
            server.should_exit = service.stopping.is_set()
        serving.result()

    service.start("web", lambda: asyncio.run(serve()))
    service.start("templates", compile_templates, may_end=True)
    log.info("console", url=url)
    if password := console.accounts.make_first_user():
        log.warning("first login, shown only this once", url=url, user=FIRST_USER, password=password)
    return url, password


def _listen(settings: ConsoleSettings, any_port_will_do: bool) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        if any_port_will_do and settings.port:
            return _listen(settings.model_copy(update={"port": 0}), any_port_will_do)
        raise SettingsError(f"console: cannot listen on {settings.host}:{settings.port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
