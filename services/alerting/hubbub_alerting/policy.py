"""What the settings, the profile and the operators say of each camera."""

from collections.abc import Mapping
from functools import lru_cache

import structlog

from hubbub_alerting.rules.alarms import Rules
from hubbub_core.contracts.actions import ActionNotice, Mute, MuteTrain, Unmute, UnmuteTrain
from hubbub_core.contracts.kinds import Kind
from hubbub_core.contracts.streams import camera_under_test
from hubbub_core.contracts.vocabulary import DISRUPTIVE_SCORE, SPEECH_SCORE, Sensitivity
from hubbub_core.models.profile import Aggregation, Profile, Trigger
from hubbub_core.positions.tracker import PositionTracker
from hubbub_core.settings.schema import MOST_CAMERAS, CameraSettings, Settings


class CameraPolicy:
    def __init__(self, settings: Settings, profile: Profile) -> None:
        self.profile, self.positions = profile, PositionTracker()
        self.change_settings(settings)
        self._known_scores = {*profile.classes, *Aggregation, DISRUPTIVE_SCORE, SPEECH_SCORE}
        self._mutes: dict[tuple[str, str | None], tuple[float, float]] = {}  # by "camera" or "train", and its name
        self._obeyed: set[tuple[str, str]] = set()

    def change_settings(self, settings: Settings) -> None:
        """Any thread may call it. Open alarms and mutes go on."""
        self.settings, self._listed = settings, {camera.id: camera for camera in settings.cameras}
        self.expected = {camera.id for camera in settings.cameras if camera.enabled}
        self.positions.change_settings(settings)
        self.camera = lru_cache(MOST_CAMERAS)(self._camera)
        self.rules = lru_cache(MOST_CAMERAS)(self._rules)

    def may_store_audio(self, name: str) -> bool:
        """A camera that has left the settings may have had `clips: false`, so its audio needs a setting of its own."""
        is_unlisted = name not in self._listed and not camera_under_test(name)
        return self.settings.clips.unlisted if is_unlisted else self.camera(name).clips

    def can_judge(self, name: str, scores: Mapping[str, float]) -> bool:
        """Scores from other weights for the same classes, as during an upgrade, are better judged than dropped."""
        needed = (it.rule.score for it in self.rules(name).triggers.values())
        return scores.keys() <= self._known_scores and all(it in scores for it in needed)

    def obey(self, notice: ActionNotice) -> None:
        """An action counts once, however often it is delivered."""
        action, is_new = notice.data, (notice.source, notice.id) not in self._obeyed
        if is_new and isinstance(action, Mute | Unmute | MuteTrain | UnmuteTrain):
            self._obeyed.add((notice.source, notice.id))
            sort, from_s = "camera" if isinstance(action, Mute | Unmute) else "train", notice.time.timestamp()
            structlog.get_logger().info(action.verb, **{sort: action.subject}, actor=notice.actor)
            self.mute(action.subject, from_s, from_s + 60 * getattr(action, "minutes", 0), sort)

    def mute(self, name: str, from_unix_s: float, until_unix_s: float, sort: str = "camera") -> None:
        self._mutes[sort, name] = (from_unix_s, until_unix_s)

    def is_muted(self, camera: str, at_unix_s: float) -> bool:
        train = listed.train if (listed := self._listed.get(camera)) else None
        periods = (self._mutes.get(it, (0, 0)) for it in (("camera", camera), ("train", train)))
        return any(from_s <= at_unix_s < until_s for from_s, until_s in periods)

    def _camera(self, name: str) -> CameraSettings:
        if tested := camera_under_test(name):
            place = self.camera(tested).model_dump(include={"id", "url", "train", "coach", "labels"})
            return CameraSettings.model_construct(**place, sensitivity=Sensitivity.NORMAL)
        return self._listed.get(name) or CameraSettings.unlisted(name)

    def _rules(self, name: str) -> Rules:
        camera, version = self.camera(name), self.profile.model_version
        kinds = camera.kinds if camera.enabled else ()
        triggers = self.profile.triggers(camera.sensitivity or self.settings.sensitivity, kinds)
        if not camera_under_test(name):
            return Rules(triggers, version, self.settings.speech_rules(camera))
        if Kind.SCREAM not in triggers:  # any score at all then proves the path
            triggers = {kind: Trigger(it.rule, raise_at=0) for kind, it in list(triggers.items())[:1]}
        return Rules(triggers, version)
