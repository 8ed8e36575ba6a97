"""`hubbub run`: live cameras in one process."""

from argparse import Namespace

from hubbub.cli.flags import settings_with_flags
from hubbub.live.driver import LiveRun
from hubbub_core.delivery.standard_output import StandardOutput
from hubbub_core.errors import HubbubError, SettingsError
from hubbub_core.runtime.logs import configure_logging
from hubbub_core.runtime.probes import start_service
from hubbub_core.settings.reading.reloading import SettingsWatcher


def main(options: Namespace) -> int:
    watcher = SettingsWatcher(lambda files: settings_with_flags(options, options.config, files=files))
    settings = watcher.settings
    if not any(camera.enabled for camera in settings.cameras):
        raise SettingsError(f"{options.config}: cameras: there is no enabled camera to listen to")
    configure_logging(in_background=True)
    service = start_service("run", settings.monitor, needs=["analysis", "profile"])

    def stop_if_nobody_is_told() -> None:
        if not (
            settings.console.enabled or watcher.settings.webhooks or watcher.settings.mqtt or service.stopping.is_set()
        ):
            service.fail(HubbubError("standard output is closed, and there is no other output"))

    live = LiveRun(settings, service, [StandardOutput(stop_if_nobody_is_told)])
    watcher.start(service, live.reloader)
    return live.run()
