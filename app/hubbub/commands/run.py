"""`hubbub run`: live cameras in one process."""

import signal
import threading
from argparse import Namespace

from hubbub.commands.setup import settings_with_flags
from hubbub.live import LiveRun
from hubbub_core.errors import SettingsError
from hubbub_core.logs import configure_logging


def main(options: Namespace) -> int:
    settings = settings_with_flags(options, options.config)
    if not any(camera.enabled for camera in settings.cameras):
        raise SettingsError(f"{options.config}: cameras: there is no enabled camera to listen to")
    configure_logging()
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    LiveRun(settings).run(stopping)
    return 0
