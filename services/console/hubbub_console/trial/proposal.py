"""Thresholds that would have kept the false alarms within a budget, at the least cost in real ones."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict, Field

from hubbub_console.trial.counts import greatest_mean, least_mean
from hubbub_console.trial.curves import Scores
from hubbub_console.trial.records import THRESHOLDS
from hubbub_core.contracts.kinds import Kind

# A camera gets a threshold of its own only if it surely has this many times the others' false alarms. Otherwise each
# chance false alarm would move one camera's threshold, which would fit the past and not the next shift.
_NOISY_FACTOR, _LEAST_NOISY_ALARMS = 2, 5
# A trial holds few real incidents, so a step up costs something even if none was lost: for a whole kind, this many.
_STEP_COST = 0.25


class Budget(BaseModel):
    budget: float = Field(10, ge=0, le=1e6, description="False alarms a shift, for all the microphones together.")
    shift_hours: float = Field(8, gt=0, le=168)
    microphones: int | None = Field(None, ge=1, le=10**6, description="In service. By default, those of the report.")


class Change(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    kind: Kind
    camera: str | None
    """None for all the cameras that have no threshold of their own."""
    threshold: float
    proposed: float
    false_alarms: int
    """In the period, with the unjudged alarms."""
    false_alarms_then: int


class Proposal(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    microphones: int
    false_a_shift: float
    false_a_shift_then: float
    is_within_budget: bool
    changes: list[Change]
    """Also of a camera that must keep its threshold while the fleet's changes."""


@dataclass(eq=False)
class _Setting:
    """One threshold in the settings."""

    kind: Kind
    camera: str | None
    scores: Scores
    share: float  # of its kind's hours
    proposed: float

    def __post_init__(self) -> None:
        tried = {*THRESHOLDS, self.scores.threshold}
        self.false = {it: self.scores.not_real(it) for it in tried}
        self.real = {it: self.scores.raised(it, "real") for it in tried}

    def best_rise(self, needed: float) -> tuple[float, float]:
        """The false alarms that it removes for each real one that it costs, and the threshold."""
        higher, now = [it for it in THRESHOLDS if it > self.proposed], self.proposed
        worth = (
            (
                min(self.false[now] - self.false[it], needed)
                / (self.real[now] - self.real[it] + _STEP_COST * self.share * steps),
                it,
            )
            for steps, it in enumerate(higher, 1)
        )
        return max(worth, key=lambda it: it[0], default=(0, now))


def propose(
    scores: Mapping[Kind, Mapping[str, Scores]], hours: float, budget: Budget, set_apart: Collection[tuple[Kind, str]]
) -> Proposal:
    """`set_apart` are the cameras that the fleet's threshold of a kind does not reach, or must not be changed for."""
    microphones = budget.microphones or len({camera for cameras in scores.values() for camera in cameras})
    shifts = hours / (microphones * budget.shift_hours)
    settings = [it for kind, cameras in scores.items() for it in _settings(kind, cameras, set_apart)]
    allowed, before = budget.budget * shifts, _false_alarms(settings)
    _raise(settings, allowed) if before > allowed else _lower(settings, allowed)
    fleet = {it.kind: it.proposed for it in settings if not it.camera}
    changes = [
        Change(
            kind=it.kind,
            camera=it.camera,
            threshold=(now := it.scores.threshold),
            proposed=it.proposed,
            false_alarms=it.false[now],
            false_alarms_then=it.false[it.proposed],
        )
        for it in settings
        if it.proposed != it.scores.threshold
        or (it.camera and (it.kind, it.camera) not in set_apart and it.proposed != fleet.get(it.kind, it.proposed))
    ]
    after = _false_alarms(settings)
    return Proposal(
        microphones=microphones,
        false_a_shift=round(before / shifts, 1),
        false_a_shift_then=round(after / shifts, 1),
        is_within_budget=after <= allowed,
        changes=changes,
    )


def _settings(kind: Kind, cameras: Mapping[str, Scores], set_apart: Collection[tuple[Kind, str]]) -> list[_Setting]:
    whole = Scores.joined(cameras.values())
    false_in_all = sum(it.not_real(it.threshold) for it in cameras.values())

    def is_noisy(it: Scores) -> bool:
        false, others_h = it.not_real(it.threshold), whole.hours - it.hours
        is_above = least_mean(false) * others_h > _NOISY_FACTOR * (false_in_all - false) * it.hours
        return false >= _LEAST_NOISY_ALARMS and is_above

    apart: dict[str | None, Scores] = {
        name: it for name, it in cameras.items() if (kind, name) in set_apart or is_noisy(it)
    }
    if rest := [it for name, it in cameras.items() if name not in apart]:
        apart = {None: Scores.joined(rest)} | apart
    return [_Setting(kind, name, it, max(it.hours / whole.hours, 1e-6), it.threshold) for name, it in apart.items()]


def _raise(settings: list[_Setting], allowed: float) -> None:
    excess = _false_alarms(settings) - allowed
    rises = {it: it.best_rise(excess) for it in settings}
    while excess > 0 and rises[best := max(rises, key=rises.__getitem__)][0] > 0:
        # A rise is worth less as the excess shrinks, so only the best one has to be worked out again.
        if (fresh := best.best_rise(excess)) == rises[best]:
            excess -= best.false[best.proposed] - best.false[fresh[1]]
            best.proposed = fresh[1]
            fresh = best.best_rise(excess)
        rises[best] = fresh


def _lower(settings: list[_Setting], allowed: float) -> None:
    """In turns, and only while even the high end of the interval is within the budget."""
    false = _false_alarms(settings)
    for _ in THRESHOLDS:
        for it in (it for it in settings if not it.camera):
            lower = max((each for each in THRESHOLDS if each < it.proposed), default=it.proposed)
            if greatest_mean(then := false + it.false[lower] - it.false[it.proposed]) <= allowed:
                false, it.proposed = then, lower


def _false_alarms(settings: list[_Setting]) -> int:
    return sum(it.false[it.proposed] for it in settings)
