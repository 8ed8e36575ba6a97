"""Makes an output for each receiver in the settings."""

from collections.abc import Collection

import structlog

from hubbub_core.delivery.output import Receiver
from hubbub_core.delivery.webhook import Webhook
from hubbub_core.settings.schema import Settings

FROM_ALERTING = ("alarms", "health")
FROM_CONSOLE = ("incidents", "fleet", "crew", "escalations")


def receivers_of(settings: Settings, process: str, events: Collection[str]) -> list[Receiver]:
    """Those that take any of these events. None connects until the queue takes it. Raises SettingsError."""
    found: list[Receiver] = [Webhook(it) for it in settings.webhooks if it.events.intersection(events)]
    for broker in (it for it in settings.mqtt if it.events.intersection(events)):
        from hubbub_core.delivery.mqtt import Mqtt  # slow to import

        found.append(Mqtt(broker, process))
    for receiver in found if process == "run" and not settings.console.enabled else ():
        if unsent := " ".join(it for it in FROM_CONSOLE if it in receiver.events):
            structlog.get_logger().warning(
                "only the console sends these, and it is off", to=receiver.name, events=unsent
            )
    return found
