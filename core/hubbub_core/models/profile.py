"""A profile: the models, what they are fed, and the alarm rules that were calibrated for them."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any, Self

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError, model_validator

from hubbub_core.audio.samples import MOST_WINDOW_BLOCKS
from hubbub_core.contracts.kinds import SPEECH_KINDS, Kind
from hubbub_core.contracts.vocabulary import DISRUPTIVE_SCORE, EMOTIONS, Sensitivity
from hubbub_core.errors import SettingsError
from hubbub_core.models.adaptation import Adaptation

DEFAULT_PROFILE = "default"
_SUFFIX = ".profile.json"
_WITH_OPTIONS = re.compile(r"(.*?)((?::\w+=[^:/\\]*)*)", re.DOTALL)

_PACKAGE = Path(__file__).parents[1]
# A wheel holds the models inside this package. A checkout has the one copy at its root.
_IN_WHEEL, _IN_CHECKOUT = _PACKAGE / "triton_models", _PACKAGE.parents[1] / "triton_models"
SHIPPED_REPOSITORY = _IN_CHECKOUT if _PACKAGE.parent.name == "core" else _IN_WHEEL


class Gate(StrEnum):
    ACTIVITY = "activity"  # anything that stands out from the noise
    SPEECH = "speech"  # inaSpeechSegmenter's network, on ONNX Runtime
    INA_SPEECH_SEGMENTER = "inaspeechsegmenter"  # the package itself, on TensorFlow


class Features(StrEnum):
    CEPSTRA = "cepstra"
    LOG_MEL = "log_mel"
    VOICE = "voice"


class Aggregation(StrEnum):
    VOTING = "voting"
    AVG_1 = "avg_1"
    AVG_2 = "avg_2"


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Rule(_Part):
    """When one kind of alarm begins and ends. Its evidence is the mean of one score over a few blocks."""

    score: str
    shared_with: str | None = None  # a score that takes from this one, and counts with it while it is the lower
    blocks: int = Field(ge=1, le=20)
    raise_at: dict[Sensitivity, float] = Field(min_length=len(Sensitivity))
    release_below: float = Field(gt=0, le=1)
    hold_s: float = Field(gt=0, le=20)  # how long the evidence must stay released before the alarm ends

    def strength(self, scores: Mapping[str, float]) -> float:
        own, other = scores[self.score], scores.get(self.shared_with or "", 0)
        return min(own + other, 1) if own >= other else own


@dataclass(frozen=True, slots=True)
class Trigger:
    """A rule at one sensitivity."""

    rule: Rule
    raise_at: float


class ScreenerConfig(_Part):
    """Two models of the repository: one embeds a block, and one scores a window of embeddings."""

    encoder: str
    head: str

    @property
    def models(self) -> list[str]:
        return [self.encoder, self.head]


class Suspicion(_Part):
    """When the verifier is asked about a group of classes."""

    classes: tuple[str, ...] = Field(min_length=1)
    ask_at: float  # a block is suspect when the screener gives these classes this much in all
    after_blocks: int = Field(ge=1, le=6)  # the first question comes with this many suspect blocks
    sure_at: float | None = None  # no more is asked while the classes score this much


class _VerifierConfig(_Part):
    span_blocks: int = Field(ge=1, le=40)  # the audio of one question
    every_blocks: int = Field(ge=1, le=6)  # how long a verdict stands
    weight: float = Field(ge=0, le=1)  # of the verdict, in a geometric mean with the screener's scores


class EpisodeVerifierConfig(_VerifierConfig):
    """Two models of the repository: the trunk embeds a span, and the head scores an episode of embeddings."""

    trunk: str
    head: str
    episode_spans: int = Field(ge=1, le=6)  # the places that the head sees, each of `every_blocks`
    suspicions: tuple[Suspicion, ...] = Field(min_length=1)  # the most urgent first

    @property
    def models(self) -> list[str]:
        return [self.trunk, self.head]

    @property
    def episode_blocks(self) -> int:
        return (self.episode_spans - 1) * self.every_blocks + 1

    @property
    def asked_about(self) -> tuple[str, ...]:
        return tuple(name for it in self.suspicions for name in it.classes)

    def memory_blocks(self, window_blocks: int) -> int:
        """An episode lasts up to twice what the head sees, and its start depends on the screener's window."""
        return 2 * self.episode_blocks + self.every_blocks + window_blocks


class SpanVerifierConfig(_VerifierConfig):
    """One model of the last few seconds, as version 0.1 trained it."""

    model: str
    asked_about: tuple[str, ...] = Field(min_length=1)
    ask_at: float  # when the screener gives any of those this much
    sure_at: float  # a verdict that bears the suspicion out this surely stands for a whole window

    @property
    def models(self) -> list[str]:
        return [self.model]

    def memory_blocks(self, window_blocks: int) -> int:
        """A score may rest on a verdict, and that on the window of the block at which it was asked for."""
        return 2 * window_blocks


class Ensemble(_Part):
    """The members of one model, in the order of its answers."""

    cnns: tuple[str, ...]
    svms: tuple[str, ...]
    aggregation: Aggregation = Aggregation.AVG_2


class WindowModel(_Part):
    """One model that scores a whole window. It answers with the profile's classes, unless it is an ensemble."""

    name: str
    features: Features
    ensemble: Ensemble | None = None


class Profile(_Part):
    """With a screener, each block is scored over a sliding window. With a window model, windows do not overlap."""

    model_version: str
    denoise: bool
    gate: Gate = Gate.ACTIVITY
    # Profiles that version 0.1 wrote have the second name of each.
    screener: ScreenerConfig | None = Field(default=None, validation_alias=AliasChoices("screener", "first_opinion"))
    verifier: EpisodeVerifierConfig | SpanVerifierConfig | None = Field(
        default=None, validation_alias=AliasChoices("verifier", "second_opinion")
    )
    window_model: WindowModel | None = None
    window_blocks: int = Field(ge=1, le=40)
    classes: tuple[str, ...]
    rules: dict[Kind, Rule]
    adaptation: Adaptation | None = None
    models_of: str | None = None  # the shipped profile whose models it uses, if its folder has none

    @property
    def weights_version(self) -> str:
        """Of its models. An adapted profile's `model_version` adds a plus sign and the adaptation's own."""
        return self.model_version.partition("+")[0]

    def has_models_of(self, other: Profile) -> bool:
        """Whether one can take the other's place while Hubbub runs."""
        own = {"model_version", "rules", "adaptation", "models_of"}
        is_fed_alike = self.model_dump(exclude=own) == other.model_dump(exclude=own)
        return is_fed_alike and self.weights_version == other.weights_version

    @property
    def models(self) -> list[str]:
        if self.window_model:
            return [self.window_model.name]
        return [model for part in (self.screener, self.verifier) if part for model in part.models]

    @property
    def memory_blocks(self) -> int:
        """No score depends on a block that is older than this."""
        return self.verifier.memory_blocks(self.window_blocks) if self.verifier else self.window_blocks

    def triggers(
        self,
        sensitivity: Sensitivity,
        kinds: Collection[Kind] = tuple(Kind),
        thresholds: Mapping[Kind, float] | None = None,
    ) -> dict[Kind, Trigger]:
        """`thresholds` take the place of the sensitivity's."""
        rules = ((kind, rule) for kind, rule in self.rules.items() if kind in kinds)
        return {kind: Trigger(it, (thresholds or {}).get(kind, it.raise_at[sensitivity])) for kind, it in rules}

    @model_validator(mode="after")
    def _has_one_way_to_score(self) -> Self:
        if bool(self.window_model) == bool(self.screener) or (self.window_model and self.verifier):
            raise ValueError("give either a screener or a window_model")
        if self.window_model and self.window_blocks > MOST_WINDOW_BLOCKS:
            raise ValueError(f"with a window_model, window_blocks is {MOST_WINDOW_BLOCKS} at most")
        if self.verifier and self.verifier.span_blocks > self.window_blocks:
            raise ValueError("span_blocks is window_blocks at most")
        if self.adaptation and not isinstance(self.verifier, EpisodeVerifierConfig):
            raise ValueError("an adaptation needs a verifier with a trunk")
        if self.window_model and any(rule.blocks != 1 for rule in self.rules.values()):
            raise ValueError("with a window_model a rule judges one window, so its blocks must be 1")
        return self

    @model_validator(mode="after")
    def _scores_exist(self) -> Self:
        for kind in sorted(SPEECH_KINDS.intersection(self.rules)):
            raise ValueError(f"rules: {kind} is not raised by a score")
        needed = {rule.score for rule in self.rules.values()}
        needed.update(EMOTIONS if self.screener else ())
        needed.update(self.verifier.asked_about if self.verifier else ())
        if missing := needed - {*self.classes, DISRUPTIVE_SCORE}:
            raise ValueError(f"classes lacks {', '.join(sorted(missing))}")
        return self


def profile_path(repository: Path, name: str = DEFAULT_PROFILE) -> Path:
    return repository / f"{name}{_SUFFIX}"


def profile_file(name_or_folder: str | Path) -> Path:
    """The file that `load_profile` reads."""
    name = _split_options(name_or_folder)[0]
    return _shipped().get(name) or (Path(name) if name.endswith(_SUFFIX) else profile_path(Path(name)))


def load_profile(name_or_folder: str | Path) -> tuple[Profile, Path]:
    """A shipped profile by name, or what `hubbub train` or `hubbub adapt` wrote; and the repository of its models.

    Options may follow, as in `thesis:aggregation=voting:threshold=0.7`.
    """
    name, options = _split_options(name_or_folder)
    culprit: str | Path
    path = culprit = profile_file(name)
    try:
        profile = Profile.model_validate_json(path.read_bytes())
        for option, _, value in options:
            culprit = f"{name}:{option}={value}"
            profile = Profile.model_validate(_with_option(profile.model_dump(), option.lower(), value.lower()))
    except OSError:
        raise SettingsError(
            f"{name}: neither a profile ({', '.join(_shipped())}) nor a folder from `hubbub train` or `hubbub adapt`"
        ) from None
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise SettingsError(": ".join(filter(None, [str(culprit), where, first["msg"]]))) from None
    except ValueError as error:
        raise SettingsError(f"{culprit}: {error}") from None
    if not profile.models_of:
        return profile, path.parent
    shipped = _shipped().get(profile.models_of)
    if not shipped or load_profile(profile.models_of)[0].model_version != profile.weights_version:
        raise SettingsError(
            f"{name}: it was adapted to the weights {profile.weights_version}, which this release does not ship. "
            "Run `hubbub adapt` again"
        )
    return profile, shipped.parent


def _shipped() -> dict[str, Path]:
    return {path.name.removesuffix(_SUFFIX): path for path in sorted(SHIPPED_REPOSITORY.glob(f"*{_SUFFIX}"))}


def _split_options(name_or_folder: str | Path) -> tuple[str, list[tuple[str, str, str]]]:
    parts = _WITH_OPTIONS.fullmatch(str(name_or_folder))
    assert parts
    return parts[1], [option.partition("=") for option in parts[2].split(":")[1:]]


def _with_option(profile: dict[str, Any], option: str, value: str) -> dict[str, Any]:
    if option in ("gate", "denoise"):
        profile[option] = value
    elif option == "aggregation":
        if not (ensemble := (profile["window_model"] or {}).get("ensemble")):
            raise ValueError("this profile has no ensemble")
        ensemble[option] = value
    elif option == "threshold":
        if not (rule := profile["rules"].get(Kind.DISRUPTIVE)):
            raise ValueError(f"this profile has no {Kind.DISRUPTIVE} rule; choose a sensitivity instead")
        if not (re.fullmatch(r"\d*\.?\d+", value) and 0 < float(value) <= 1):
            raise ValueError("it must be a number above 0 and up to 1, such as 0.7")
        rule |= {"raise_at": dict.fromkeys(Sensitivity, value), "release_below": value}
    else:
        raise ValueError("the options are gate, denoise, aggregation and threshold")
    return profile
