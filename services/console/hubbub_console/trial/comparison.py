"""A candidate profile against the live one, on the audio that both have heard."""

from collections import Counter

from pydantic import BaseModel, ConfigDict

from hubbub_console.store.database import Database
from hubbub_console.trial.records import Selection

_SAME_SOUND_WITHIN_S = 5


class Comparison(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    model_version: str
    candidate_version: str
    cameras: int
    hours: float
    real: int
    """The live profile's alarms, by their verdicts."""
    false: int
    unjudged: int
    candidate_real: int
    """Those of them that the candidate raised too."""
    candidate_false: int
    candidate_unjudged: int
    candidate_only: int
    """Alarms that only the candidate raised. They have no clips."""
    lost: list[str]
    """The real alarms that it did not raise."""


def compare(database: Database, chosen: Selection) -> list[Comparison]:
    """The latest first."""
    tried = f"SELECT * FROM listened WHERE candidate_version IS NOT NULL AND {chosen.listened}"
    pairs = database.read(
        f"SELECT model_version, candidate_version, count(DISTINCT camera), {chosen.hours} FROM ({tried}) "
        "GROUP BY 1, 2 ORDER BY max(end_at) DESC",
        *chosen.values,
    )
    return [
        _compare(database, f"{tried} AND model_version = ?5 AND candidate_version = ?6", chosen, *it) for it in pairs
    ]


def _compare(
    database: Database, stretches: str, chosen: Selection, live: str, candidate: str, cameras: int, hours: float
) -> Comparison:
    values, slack = (*chosen.values, live, candidate), _SAME_SOUND_WITHIN_S
    same_sound = (
        f"p.is_candidate = 1 AND p.camera = a.camera AND p.at BETWEEN a.start_at - {slack} "
        f"AND coalesce(a.end_at, a.raised_at) + {slack}"
    )
    alarms = database.read(
        f"SELECT DISTINCT a.id, a.verdict, EXISTS (SELECT 1 FROM peaks p WHERE {same_sound}) FROM ({stretches}) s "
        "CROSS JOIN alarms a ON a.camera = s.camera "
        "AND a.raised_at > max(s.start_at, ?1) AND a.raised_at <= min(s.end_at, ?2) "
        "WHERE NOT a.test AND a.kind IN (SELECT key FROM json_each(s.thresholds) WHERE value IS NOT NULL) "
        "ORDER BY a.raised_at DESC",
        *values,
    )
    [[only]] = database.read(
        f"SELECT count(*) FROM peaks p WHERE p.is_candidate = 1 AND p.at BETWEEN ?1 AND ?2 "
        f"AND EXISTS (SELECT 1 FROM ({stretches}) s "
        "WHERE s.camera = p.camera AND s.end_at >= p.at AND s.start_at < p.at) AND NOT EXISTS (SELECT 1 FROM alarms a "
        f"WHERE {same_sound} AND a.raised_at BETWEEN p.at - 3600 AND p.at + 60 AND NOT a.test)",
        *values,
    )
    every, both = Counter(it[1] for it in alarms), Counter(it[1] for it in alarms if it[2])
    return Comparison(
        model_version=live,
        candidate_version=candidate,
        cameras=cameras,
        hours=round(hours, 4),
        real=every["real"],
        false=every["false"],
        unjudged=every[None],
        candidate_real=both["real"],
        candidate_false=both["false"],
        candidate_unjudged=both[None],
        candidate_only=only,
        lost=[alarm for alarm, verdict, is_raised in alarms if verdict == "real" and not is_raised],
    )
