"""`hubbub serve`: one service, on Kafka."""

import importlib
import os
from argparse import Namespace
from typing import NoReturn

import structlog

from hubbub.cli.flags import settings_with_flags
from hubbub_core.errors import needing_extra
from hubbub_core.runtime.logs import configure_logging, flush_logs
from hubbub_core.runtime.probes import start_service
from hubbub_core.settings.reading.reloading import SettingsWatcher


def main(options: Namespace) -> NoReturn:
    name = options.service
    configure_logging(in_background=True, service=name)
    with needing_extra("serve"):
        module = importlib.import_module(f"hubbub_{name}.serve")
    watcher = SettingsWatcher(
        lambda files: settings_with_flags(options, options.config, needs_passwords=name == "ingest", files=files)
    )
    settings = watcher.settings
    service = start_service(name, settings.monitor, needs=["kafka"])
    if reloader := module.start(settings, service):
        watcher.start(service, reloader)
    structlog.get_logger().info("started", kafka=settings.kafka.brokers)
    status = service.join()
    flush_logs()
    os._exit(status)  # a library's thread may be waiting for a server that is away
