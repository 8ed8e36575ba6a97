"""A profile: the models, what they are fed, and the alarm rules that were calibrated for them."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from hubbub_core.errors import SettingsError
from hubbub_core.vocabulary import EMOTIONS, Kind, Sensitivity

DEFAULT_PROFILE = "default"
_SUFFIX = ".profile.json"

_PACKAGE = Path(__file__).parent
# A wheel holds the models inside this package. A checkout has the one copy at its root.
_IN_WHEEL, _IN_CHECKOUT = _PACKAGE / "triton_models", _PACKAGE.parents[1] / "triton_models"
SHIPPED_REPOSITORY = _IN_CHECKOUT if _PACKAGE.parent.name == "core" else _IN_WHEEL


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Rule(_Part):
    """When one kind of alarm begins and ends. Its evidence is the mean of one score over a few blocks."""

    score: str
    blocks: int = Field(ge=1, le=20)
    raise_at: dict[Sensitivity, float] = Field(min_length=len(Sensitivity))
    release_below: float = Field(gt=0, le=1)
    hold_s: float = Field(gt=0, le=20)  # how long the evidence must stay released before the alarm ends


@dataclass(frozen=True, slots=True)
class Trigger:
    """A rule at one sensitivity."""

    rule: Rule
    raise_at: float


class ModelPair(_Part):
    """Two models of the repository: one embeds a block, and one scores a window of embeddings."""

    encoder: str
    head: str


class SecondOpinion(ModelPair):
    asked_about: tuple[str, ...] = Field(min_length=1)
    ask_at: float  # when the first opinion on any of those is this high
    weight: float = Field(ge=0, le=1)  # in a geometric mean with the first opinion


class Profile(_Part):
    model_version: str
    denoise: bool
    first_opinion: ModelPair
    second_opinion: SecondOpinion | None
    window_blocks: int = Field(ge=1, le=40)
    classes: tuple[str, ...]
    rules: dict[Kind, Rule]

    @property
    def models(self) -> list[str]:
        pairs = [pair for pair in (self.first_opinion, self.second_opinion) if pair]
        return [model for pair in pairs for model in (pair.encoder, pair.head)]

    def triggers(self, sensitivity: Sensitivity, kinds: Collection[Kind] = tuple(Kind)) -> dict[Kind, Trigger]:
        return {kind: Trigger(rule, rule.raise_at[sensitivity]) for kind, rule in self.rules.items() if kind in kinds}

    @model_validator(mode="after")
    def _scores_exist(self) -> Self:
        asked_about = self.second_opinion.asked_about if self.second_opinion else ()
        if missing := {*EMOTIONS, *asked_about, *(rule.score for rule in self.rules.values())} - set(self.classes):
            raise ValueError(f"classes lacks {', '.join(sorted(missing))}")
        return self


def profile_path(repository: Path, name: str = DEFAULT_PROFILE) -> Path:
    return repository / f"{name}{_SUFFIX}"


def load_profile(name_or_folder: str | Path) -> tuple[Profile, Path]:
    """A shipped profile by name, or a folder that `hubbub train` wrote; and the repository of its models."""
    shipped = {path.name.removesuffix(_SUFFIX): path for path in SHIPPED_REPOSITORY.glob(f"*{_SUFFIX}")}
    path = shipped.get(str(name_or_folder), profile_path(Path(name_or_folder)))
    try:
        return Profile.model_validate_json(path.read_bytes()), path.parent
    except OSError:
        raise SettingsError(
            f"{name_or_folder}: neither a profile ({', '.join(shipped)}) nor a folder from `hubbub train`"
        ) from None
    except ValidationError as error:
        first = error.errors()[0]
        raise SettingsError(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None
