"""`hubbub run`: live cameras in one process."""

import threading
from argparse import Namespace

from hubbub.announce import announce
from hubbub.commands.setup import settings_with_flags
from hubbub.live import LiveRun
from hubbub_core.errors import SettingsError
from hubbub_core.logs import configure_logging
from hubbub_core.service import stop_on_signals


def main(options: Namespace) -> int:
    settings = settings_with_flags(options, options.config)
    if not any(camera.enabled for camera in settings.cameras):
        raise SettingsError(f"{options.config}: cameras: there is no enabled camera to listen to")
    configure_logging()
    stopping = threading.Event()
    stop_on_signals(stopping.set)
    LiveRun(settings, announce).run(stopping)
    return 0
