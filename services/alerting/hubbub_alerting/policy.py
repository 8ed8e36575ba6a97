"""What the settings, the profile and the operators say of each camera."""

from collections.abc import Mapping
from functools import lru_cache

import structlog

from hubbub_alerting.rules.alarms import Rules
from hubbub_core.contracts.actions import ActionNotice, Mute, MuteTrain, Unmute, UnmuteTrain
from hubbub_core.contracts.kinds import SPEECH_KINDS, Kind
from hubbub_core.contracts.streams import camera_under_test
from hubbub_core.contracts.vocabulary import DISRUPTIVE_SCORE, SPEECH_SCORE, Sensitivity
from hubbub_core.models.profile import Aggregation, Profile, Trigger
from hubbub_core.positions.tracker import PositionTracker
from hubbub_core.settings.profiles import Profiles
from hubbub_core.settings.schema import MOST_CAMERAS, CameraSettings, Settings


class CameraPolicy:
    def __init__(self, settings: Settings, profile: Profile) -> None:
        self.profiles, self._warned_of = Profiles.of(settings, profile), set[Kind]()
        self.positions = PositionTracker()
        self.change_settings(settings)
        self._known_scores = {*profile.classes, *Aggregation, DISRUPTIVE_SCORE, SPEECH_SCORE}
        self._mutes: dict[tuple[str, str | None], tuple[float, float]] = {}  # by "camera" or "train", and its name
        self._obeyed: set[tuple[str, str]] = set()

    @property
    def profile(self) -> Profile:
        return self.profiles.live

    def switch(self, profiles: Profiles) -> None:
        """Any thread may call it, with profiles that have the same models."""
        self.profiles = profiles
        self.change_settings(self.settings)

    def change_settings(self, settings: Settings) -> None:
        """Any thread may call it. Open alarms and mutes go on."""
        self.settings, self._listed = settings, {camera.id: camera for camera in settings.cameras}
        self.expected = {camera.id for camera in settings.cameras if camera.enabled}
        self.positions.change_settings(settings)
        self.camera = lru_cache(MOST_CAMERAS)(self._camera)
        self.rules = lru_cache(MOST_CAMERAS)(self._rules)
        self.candidate_rules = lru_cache(MOST_CAMERAS)(self._candidate_rules)
        self.cannot_raise = lru_cache(MOST_CAMERAS)(self._cannot_raise)
        kinds = {kind for name in self.expected or [""] for kind in self.cannot_raise(name)}
        if kinds - self._warned_of:
            structlog.get_logger().warning(
                "this model can never raise some kinds of alarm", kinds=sorted(map(str, kinds))
            )
        self._warned_of = kinds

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
        triggers = self._triggers(self.profile, camera)
        if not camera_under_test(name):
            return Rules(triggers, version, self.settings.speech_rules(camera))
        if Kind.SCREAM not in triggers:  # any score at all then proves the path
            triggers = {kind: Trigger(it.rule, raise_at=0) for kind, it in list(triggers.items())[:1]}
        return Rules(triggers, version)

    def _candidate_rules(self, name: str) -> Rules:
        candidate = self.profiles.candidate or self.profile  # ser may have read the new settings first
        return Rules(self._triggers(candidate, self.camera(name)), candidate.model_version)

    def _triggers(self, profile: Profile, camera: CameraSettings) -> dict[Kind, Trigger]:
        sensitivity, kinds = camera.sensitivity or self.settings.sensitivity, camera.kinds if camera.enabled else ()
        return profile.triggers(sensitivity, kinds, self.settings.thresholds_of(camera))

    def _cannot_raise(self, name: str) -> list[Kind]:
        """Only a profile of the theses raises `disruptive`, so it is missed only where a camera names it."""
        camera = self.camera(name)
        wanted = camera.kinds - SPEECH_KINDS - ({Kind.DISRUPTIVE} if camera.kinds == frozenset(Kind) else set())
        raised = {kind for kind, it in self._triggers(self.profile, camera).items() if it.raise_at < 1}
        return [kind for kind in Kind if kind in wanted - raised and camera.enabled]
