"""Which incidents each labelled recording holds."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field, TypeAdapter, ValidationError, model_validator

from hubbub_core.contracts.kinds import Kind
from hubbub_core.contracts.vocabulary import DISRUPTIVE_EMOTIONS
from hubbub_core.errors import SettingsError
from hubbub_core.settings.schema import KindWord
from hubbub_training.data.labels import KIND_OF_CLASS, ROOM
from hubbub_training.data.manifest import TEST
from hubbub_training.data.sources import read_sources
from hubbub_training.evaluation.metrics import LabelledIncident


class _Incident(BaseModel):
    kind: KindWord
    start_s: float = Field(ge=0)
    end_s: float

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        if not self.start_s <= self.end_s:
            raise ValueError("end_s must not come before start_s")
        return self


class _Labels(BaseModel):
    incidents: list[_Incident]


@dataclass(frozen=True, slots=True)
class Truth:
    incidents: dict[Path, list[LabelledIncident]]
    is_export: bool = False  # then its files were cut around alarms, and their length is not the time listened
    listened_s: float | None = None


def read_truth(
    path: Path,
    split: str | None = None,
    *,
    kinds: Collection[Kind] = (),
    only: Collection[str] = (),
    leave_out: Collection[str] = (),
) -> Truth:
    """From a CSV manifest, a corpus, or JSON: {"a.wav": {"incidents": [{"kind", "start_s", "end_s"}]}}.

    Of a manifest that has a test split, only that is read, unless `split` names another. Where the
    profile's `kinds` include `disruptive`, each of its four emotions is an incident of that kind.
    """
    if path.suffix.lower() == ".json":
        if only or leave_out:
            raise SettingsError(f"{path}: JSON labels name no corpora to choose from")
        return Truth(_read_json(path))
    recordings = read_sources([path], only, leave_out).recordings
    kind_of_label = KIND_OF_CLASS | dict.fromkeys(
        DISRUPTIVE_EMOTIONS if Kind.DISRUPTIVE in kinds else (), Kind.DISRUPTIVE
    )
    split = split or next((it.split for it in recordings if it.split == TEST), None)
    truth: defaultdict[Path, list[LabelledIncident]] = defaultdict(list)
    for it in recordings:
        kind = Kind.DISRUPTIVE if it.is_disruptive else kind_of_label.get(it.label)
        # A faintly acted emotion is neither an incident nor fair to call a false alarm.
        if split in (None, it.split) and it.label != ROOM and (it.strong or it.is_disruptive or not kind):
            truth[it.path] += [LabelledIncident(kind, it.start_s, it.end_s)] if kind else []
    if not truth:
        raise SettingsError(f"{path}: it has nothing to evaluate" + (f" in the {split} split" if split else ""))
    listened = {it.path: it.listened_s for it in recordings if it.path in truth and it.listened_s}
    listened_s = sum(listened.values()) if listened.keys() == truth.keys() else None
    return Truth(dict(truth), any(it.alarm for it in recordings), listened_s)


def _read_json(path: Path) -> dict[Path, list[LabelledIncident]]:
    try:
        files = TypeAdapter(dict[str, _Labels]).validate_json(path.read_text("utf-8-sig"))
    except (OSError, UnicodeDecodeError) as error:
        raise SettingsError(f"{path}: {getattr(error, 'strerror', 'not a text file in UTF-8')}") from None
    except ValidationError as error:
        first = error.errors()[0]
        raise SettingsError(": ".join([str(path), *map(str, first["loc"]), first["msg"]])) from None
    if not files:
        raise SettingsError(f"{path}: it lists no recordings")
    return {
        path.parent / name: [LabelledIncident(**dict(it)) for it in labels.incidents] for name, labels in files.items()
    }
