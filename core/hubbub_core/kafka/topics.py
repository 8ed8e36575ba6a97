"""Every topic, with its partitions and retention."""

from dataclasses import dataclass
from enum import StrEnum

from hubbub_core.contracts.fleet import FleetNotice
from hubbub_core.contracts.notices import AlarmNotice, HealthNotice, IncidentNotice, ListenedNotice, Notice, PulseNotice
from hubbub_core.settings.servers import KafkaSettings

MAX_MESSAGE_BYTES = 4 * 2**20
MEDIA_RETENTION_S = 30 * 60
_MINUTE_MS = 60_000
_HOUR_MS = 60 * _MINUTE_MS
_DAY_MS = 24 * _HOUR_MS


class Topic(StrEnum):
    AUDIO = "audio"
    VIDEO = "video"
    WINDOWS = "windows"
    SCORES = "scores"
    SPEECH = "speech"
    CLIP_ORDERS = "clip-orders"
    ALARMS = "alarms"
    SHADOW_ALARMS = "shadow-alarms"
    INCIDENTS = "incidents"
    FLEET = "fleet"
    HEALTH = "health"
    PULSE = "pulse"
    LISTENED = "listened"
    ACTIONS = "actions"
    DEAD_LETTERS = "dead-letters"
    ALERTING_STATE = "alerting-cameras-changelog"  # Faust derives this name from its app and its table


class Lane(StrEnum):
    """The same services work on both. A replay has topics of its own, so it can never page anybody."""

    LIVE = "live"
    REPLAY = "replay"


@dataclass(frozen=True, slots=True)
class Declaration:
    config: dict[str, object]
    by_camera: bool = True  # a camera has the same partition number in all such topics
    lanes: tuple[Lane, ...] = tuple(Lane)


def _kept(retention_ms: int, segment_ms: int) -> dict[str, object]:
    # Kafka deletes whole segments only, so a long segment would keep its first message past the retention.
    return {"cleanup.policy": "delete", "retention.ms": retention_ms, "segment.ms": segment_ms}


_MEDIA = _kept(1_000 * MEDIA_RETENTION_S, _MINUTE_MS)
_NOTICES = _kept(7 * _DAY_MS, _DAY_MS)
DECLARATIONS = {
    Topic.AUDIO: Declaration(_MEDIA),
    Topic.VIDEO: Declaration(_MEDIA, lanes=(Lane.LIVE,)),
    Topic.WINDOWS: Declaration(_MEDIA),
    Topic.SPEECH: Declaration(_MEDIA),
    Topic.SCORES: Declaration(_kept(6 * _HOUR_MS, 10 * _MINUTE_MS)),
    Topic.CLIP_ORDERS: Declaration(_NOTICES),
    Topic.ALARMS: Declaration(_NOTICES, by_camera=False),
    Topic.HEALTH: Declaration(_NOTICES, by_camera=False),
    Topic.SHADOW_ALARMS: Declaration(_NOTICES, by_camera=False, lanes=(Lane.LIVE,)),
    Topic.INCIDENTS: Declaration(_NOTICES, by_camera=False, lanes=(Lane.LIVE,)),
    Topic.FLEET: Declaration(_NOTICES, by_camera=False, lanes=(Lane.LIVE,)),
    Topic.PULSE: Declaration(_kept(10 * _MINUTE_MS, _MINUTE_MS), by_camera=False, lanes=(Lane.LIVE,)),
    Topic.LISTENED: Declaration(_NOTICES, by_camera=False, lanes=(Lane.LIVE,)),
    Topic.ACTIONS: Declaration(_NOTICES, by_camera=False, lanes=(Lane.LIVE,)),
    Topic.DEAD_LETTERS: Declaration(_MEDIA, by_camera=False, lanes=(Lane.LIVE,)),
    # Short segments are compacted soon, which leaves a new replica little to read.
    Topic.ALERTING_STATE: Declaration(
        {"cleanup.policy": "compact", "segment.ms": _MINUTE_MS, "delete.retention.ms": _HOUR_MS}, lanes=(Lane.LIVE,)
    ),
}
# The broker's clock stamps each message, so that a train with a wrong clock cannot upset the retention.
_COMMON = {"message.timestamp.type": "LogAppendTime", "max.message.bytes": MAX_MESSAGE_BYTES}


def topic_of(notice: Notice) -> Topic:
    """An alarm that must page nobody is kept off the alarms topic, so that no consumer has to know of that."""
    if isinstance(notice, AlarmNotice):
        return Topic.ALARMS if notice.data.pages else Topic.SHADOW_ALARMS
    if isinstance(notice, IncidentNotice):
        return Topic.INCIDENTS
    if isinstance(notice, FleetNotice):
        return Topic.FLEET
    if isinstance(notice, HealthNotice):
        return Topic.HEALTH
    if isinstance(notice, ListenedNotice):
        return Topic.LISTENED
    return Topic.PULSE if isinstance(notice, PulseNotice) else Topic.ACTIONS


class Topics:
    """The topics' names under one prefix."""

    def __init__(self, settings: KafkaSettings) -> None:
        self.prefix, self._partitions = settings.prefix, settings.partitions
        self._by_name = {self.name(t, lane): (t, lane) for t, it in DECLARATIONS.items() for lane in it.lanes}

    def name(self, topic: Topic, lane: Lane = Lane.LIVE) -> str:
        return f"{self.prefix}.{topic}" if lane is Lane.LIVE else f"{self.prefix}.replay.{topic}"

    def names(self, topic: Topic) -> list[str]:
        return [self.name(topic, lane) for lane in DECLARATIONS[topic].lanes]

    def all_names(self) -> list[str]:
        return list(self._by_name)

    def identify(self, name: str) -> tuple[Topic, Lane]:
        return self._by_name[name]

    def is_by_camera(self, name: str) -> bool:
        return DECLARATIONS[self._by_name[name][0]].by_camera

    def partitions(self, name: str) -> int:
        """The topics that are not by camera are quiet, and in one partition a reader sees all their events in order."""
        return self._partitions if self.is_by_camera(name) else 1

    def holds_sound(self, name: str) -> bool:
        """Or pictures: those that passengers are promised to be kept for half an hour."""
        return DECLARATIONS[self._by_name[name][0]].config is _MEDIA

    def is_ours_alone(self, name: str) -> bool:
        """Operators may keep these events for as long as they like. The other topics stay as declared."""
        public = (Topic.ALARMS, Topic.SHADOW_ALARMS, Topic.INCIDENTS, Topic.FLEET, Topic.HEALTH, Topic.ACTIONS)
        return self._by_name[name][0] not in public

    def config(self, name: str) -> dict[str, str]:
        return {key: str(it) for key, it in (DECLARATIONS[self._by_name[name][0]].config | _COMMON).items()}

    def group(self, reader: str) -> str:
        return f"{self.prefix}.{reader}"
