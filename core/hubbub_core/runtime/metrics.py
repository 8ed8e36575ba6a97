"""Every Prometheus metric that a service exports."""

from collections.abc import Mapping

from prometheus_client import Counter, Gauge, Histogram

from hubbub_core.contracts.kinds import Kind


class _CameraGauge(Gauge):
    _shown: frozenset[str] = frozenset()

    def set_all(self, values: Mapping[str, float]) -> None:
        """The cameras that are not among them are no longer shown."""
        for camera in self._shown - values.keys():
            self.remove(camera)
        for camera, value in values.items():
            self.labels(camera).set(value)
        self._shown = frozenset(values)


DEPENDENCY_UP = Gauge("hubbub_dependency_up", "Whether the last try to reach it succeeded", ["dependency"])
SETTINGS_REFUSED = Gauge("hubbub_settings_refused", "1 while the settings' files hold a change that was refused")
LAG = Gauge("hubbub_lag_messages", "Messages in this replica's partitions that are still to do", ["topic"])
MESSAGES = Counter("hubbub_messages", "Messages that Kafka has acknowledged", ["topic"])
DEAD_LETTERS = Counter("hubbub_dead_letters", "Messages that were set aside")

AUDIO_AGE = Gauge("hubbub_last_audio_age_seconds", "Since the end of the camera's last audio", ["camera"])
SPOOLED = Gauge("hubbub_spool_seconds", "How much of the past is waiting for Kafka")
SPOOL_DROPS = Counter("hubbub_spool_dropped_messages", "Audio and video that a full spool gave up")

SPEECH_RECOGNISED = Counter("hubbub_speech_recognised_seconds", "Speech that the recogniser has heard")
SPEECH_SKIPPED = Counter("hubbub_speech_skipped_seconds", "Speech that was over its camera's budget")

CAMERA_DEAF = _CameraGauge("hubbub_camera_deaf", "1 while an incident at this camera would go unheard", ["camera"])
CAMERA_AWAY = _CameraGauge("hubbub_camera_away", "1 while its train is out of reach or out of service", ["camera"])
TRAINS = Gauge("hubbub_trains", "Trains in each state", ["state"])
GAP_SECONDS = Counter("hubbub_gap_seconds", "Audio that was never heard")
ALARMS = Counter("hubbub_alarms", "Live alarms raised", ["kind"])
for _kind in Kind:  # so that the first alarm of a kind shows as an increase
    ALARMS.labels(_kind)
ALARM_DELAY = Histogram(
    "hubbub_alarm_delay_seconds",
    "From the end of the deciding sound to the alarm on its topic",
    buckets=(0.25, 0.5, 0.75, 1, 1.5, 2.5, 5, 10, 30, 120, 900),
)
CLIPS_WAITING = Gauge("hubbub_clips_waiting", "Clips that are not yet in the clip store")
CLIPS_LOST = Counter("hubbub_clips_lost", "Alarms that will never have their clip")
EVENTS_LOST = Counter("hubbub_events_lost", "Events that an output will never be sent", ["output"])
WEBHOOKS_WAITING = Gauge("hubbub_webhooks_waiting", "Events that this receiver has not yet taken", ["receiver"])
