"""An incident's position, in its events, its calls and its pages."""

from datetime import timedelta

from devstack.process import wait_until
from hubbub_core.contracts.notices import Position, now


def placed(notice, next_stop, age_s):
    position = Position(line="L1", next_stop=next_stop, time=now() - timedelta(seconds=age_s), age_s=age_s)
    return notice.model_copy(update={"data": notice.data.model_copy(update={"position": position})})


def test_an_incident_keeps_where_it_began_and_its_call_says_how_old_the_fix_has_become(train, centre):
    [raised] = train.notices("3")
    train.tell(placed(raised, "<Urgell>", 119.5))
    opened = wait_until(lambda: centre.of("opened"), "the incident")[0]["data"]
    assert (opened["position_when_raised"]["age_s"], opened["position_when_raised"]["stale"]) == (119.5, False)
    train.operator.act("hold", alarm=raised.subject)
    train.operator.act("notify_crew", alarm=raised.subject)
    call = wait_until(lambda: centre.of("crew"), "the call")[0]["data"]
    assert (call["position"]["next_stop"], call["position"]["stale"]) == ("<Urgell>", True)
    assert call["position"]["age_s"] >= opened["position"]["age_s"] > 120
    for page in ("/", f"/alarms/{raised.subject}", call["link"]):
        assert all(it in train.admin.get(page).text for it in ("next stop &lt;Urgell&gt;", "old position")), page
    assert train.admin.api(f"incidents/{raised.subject}")["position"] == opened["position_when_raised"]

    wait_until(lambda: not train.parts.database.first("SELECT 1 FROM incidents WHERE due_at"), "the next look")
    train.operator.act("acknowledge", alarm=raised.subject)
    changed = wait_until(lambda: centre.of("changed"), "the change")[0]["data"]
    assert (changed["status"], changed["revision"]) == ("acknowledged", 2), "an older fix is no change"
