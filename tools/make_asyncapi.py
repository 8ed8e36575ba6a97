"""Prints the AsyncAPI document of the models in `hubbub_core.contracts.notices`.

python tools/make_asyncapi.py > docs/asyncapi.json
"""

import json
from collections.abc import Sequence
from typing import Any, get_args

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core.core_schema import TaggedUnionSchema

from hubbub_core.contracts.actions import ActionNotice, CallNotice, RefusalNotice
from hubbub_core.contracts.fleet import FleetNotice
from hubbub_core.contracts.notices import AlarmNotice, HealthNotice, IncidentNotice, ListenedNotice, Notice, PulseNotice
from hubbub_core.kafka.topics import DECLARATIONS, Lane, Topic, Topics
from hubbub_core.settings.servers import KafkaSettings

_CARRIED: dict[Topic, Sequence[type[Notice]]] = {
    Topic.ALARMS: get_args(AlarmNotice),
    Topic.SHADOW_ALARMS: get_args(AlarmNotice),
    Topic.INCIDENTS: get_args(IncidentNotice),
    Topic.FLEET: get_args(FleetNotice),
    Topic.HEALTH: get_args(HealthNotice),
    Topic.PULSE: get_args(PulseNotice),
    Topic.LISTENED: (ListenedNotice,),
    Topic.ACTIONS: (ActionNotice, RefusalNotice),
}
_USES = {
    Topic.ALARMS: "What each microphone has heard. Page for these, or for incidents.",
    Topic.INCIDENTS: "One for each event, however many microphones heard it. The console sends them.",
    Topic.SHADOW_ALARMS: "From cameras that are muted or in shadow mode. Page nobody for these.",
    Topic.FLEET: "Trains that are out of reach, and cameras that have failed. The console sends them.",
    Topic.HEALTH: "What Hubbub cannot hear, or could not keep.",
    Topic.PULSE: "The fleet's levels and states, again and again.",
    Topic.LISTENED: "What each microphone has listened to, for the trial report.",
    Topic.ACTIONS: "What operators and other systems do. Any system may send here.",
}
_ABOUT = (
    "CloudEvents 1.0 in structured mode, keyed by their subject. Delivery is at least once: drop an event whose id "
    "you have seen. Ignore the types and fields that you do not know. A webhook's body is the same event."
)


class _ForAsyncApi(GenerateJsonSchema):
    def tagged_union_schema(self, schema: TaggedUnionSchema) -> JsonSchemaValue:
        """Pydantic writes OpenAPI's `discriminator`, which AsyncAPI refuses. Each choice has a constant anyway."""
        return {key: it for key, it in super().tagged_union_schema(schema).items() if key != "discriminator"}


def _type(model: type[Notice]) -> str:
    return str(model.model_fields["type"].default)


def document() -> dict[str, Any]:
    topics, models = Topics(KafkaSettings()), [model for carried in _CARRIED.values() for model in carried]
    described: list[type[Notice]] = [*models, CallNotice]
    references, schemas = models_json_schema(
        [(model, "serialization") for model in described],
        ref_template="#/components/schemas/{model}",
        schema_generator=_ForAsyncApi,
    )
    channels = {
        topics.name(topic, lane): {
            "address": topics.name(topic, lane),
            "description": _USES[topic] if lane is Lane.LIVE else "From replays. Page nobody for these.",
            "messages": {_type(model): {"$ref": f"#/components/messages/{_type(model)}"} for model in carried},
        }
        for topic, carried in _CARRIED.items()
        for lane in DECLARATIONS[topic].lanes
    }
    messages = {
        _type(model): {"name": _type(model), "summary": model.__doc__, "payload": references[model, "serialization"]}
        for model in models
    }
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "Hubbub", "version": "1", "description": _ABOUT},
        "defaultContentType": Notice.CONTENT_TYPE,
        "servers": {"kafka": {"host": KafkaSettings().brokers, "protocol": "kafka"}},
        "channels": channels,
        "operations": {
            f"{action}.{name}": {"action": action, "channel": {"$ref": f"#/channels/{name}"}}
            for action, names in (("send", channels), ("receive", [topics.name(Topic.ACTIONS)]))
            for name in names
        },
        "components": {"messages": messages, "schemas": schemas["$defs"]},
    }


if __name__ == "__main__":
    print(json.dumps(document(), indent=2))
