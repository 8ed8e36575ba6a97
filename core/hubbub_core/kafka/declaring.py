"""Makes a cluster's topics as `topics.py` declares them, as far as our rights and the brokers' policy allow."""

from collections.abc import Callable, Iterator

import structlog
from kafka import KafkaAdminClient, errors
from kafka.admin import ConfigResource

from hubbub_core.errors import SettingsError
from hubbub_core.kafka.topics import Topics
from hubbub_core.settings.servers import KafkaSettings

# Managed services have a least `segment.ms`, and do not say what it is: 10 minutes, an hour, 4 hours or a week.
_LONGER_SEGMENTS_MS = (600_000, 3_600_000, 14_400_000, 604_800_000)
_AGAINST_POLICY = (errors.PolicyViolationError, errors.InvalidConfigurationError)

Config = dict[str, str]
log = structlog.get_logger()


class TopicDeclarer:
    def __init__(
        self, admin: KafkaAdminClient, settings: KafkaSettings, warn: Callable[[str, str, list[str]], None]
    ) -> None:
        """`warn` is given an event, its reason, and the topics that it concerns."""
        self._admin, self._settings, self._topics, self._warn = admin, settings, Topics(settings), warn

    def declare(self) -> dict[str, str]:
        """Returns each topic's id. Raises if the topics cannot carry alarms, and warns if their retention is wrong."""
        names, existing = self._topics.all_names(), set(self._admin.list_topics())
        if missing := [name for name in names if name not in existing]:
            self._create(missing)
            self._admin.wait_for_topics(missing)
        resources = [ConfigResource("topic", name) for name in names]
        configs = self._admin.describe_configs(resources, config_filter="all")["topic"]  # empty without the right
        for topic in (described := self._admin.describe_topics(names)):
            if topic["error_code"]:
                raise errors.for_code(topic["error_code"])(f"{topic['name']} is not ready")
            sources = {it["config_source"] for it in configs[topic["name"]].values()}
            is_accidental = bool(sources) and "DYNAMIC_TOPIC_CONFIG" not in sources
            self._check_partitions(topic["name"], len(topic["partitions"]), is_accidental)

        concerned: dict[str, list[str]] = {}
        for name in filter(self._topics.is_ours_alone, names):
            if reason := self._configure(name, {key: it["value"] for key, it in configs[name].items()}):
                concerned.setdefault(reason, []).append(name)
        for reason, topics in concerned.items():
            if with_sound := list(filter(self._topics.holds_sound, topics)):
                self._warn("audio may be kept for longer than 30 minutes", reason, with_sound)
            else:
                self._warn("topics are not configured as declared", reason, topics)
        return {topic["name"]: str(topic["topic_id"]) for topic in described}

    def _create(self, names: list[str]) -> None:
        untried = {name: list(self._configs_to_try(name)) for name in names}
        while untried:
            declarations = {
                name: {
                    "num_partitions": self._topics.partitions(name),
                    "replication_factor": self._settings.replication or -1,
                    "configs": configs.pop(0),
                }
                for name, configs in untried.items()
            }
            for result in self._admin.create_topics(declarations, raise_errors=False)["topics"]:
                name, error = result["name"], errors.for_code(result["error_code"])
                if error in (errors.NoError, errors.TopicAlreadyExistsError):
                    del untried[name]
                elif issubclass(error, errors.AuthorizationError):
                    raise errors.KafkaError(
                        f"Kafka's user lacks the right to create {name} or, if that exists, to describe it"
                    )
                elif error not in _AGAINST_POLICY or not untried[name]:
                    raise errors.KafkaError(f"cannot create {name}: {result['error_message']}")

    def _check_partitions(self, name: str, count: int, is_accidental: bool) -> None:
        """A topic with no configuration of its own was made by the broker, for some client that asked about it."""
        wanted = self._topics.partitions(name)
        if count == wanted or not self._topics.is_by_camera(name):
            return
        if count < wanted and is_accidental:
            try:
                self._admin.create_partitions({name: wanted})
                log.warning("partitions added", topic=name, had=count)
                return
            except errors.AuthorizationError:
                pass
        raise SettingsError(f"kafka.partitions is {wanted}, but {name} has {count}")

    def _configure(self, name: str, found: Config) -> str | None:
        """None once the topic is as declared, or else why it is not."""
        declared = self._topics.config(name)
        if not found:
            return "Kafka's user lacks the right to describe configs, so the retention cannot be checked"
        refusal = ""
        for config in self._configs_to_try(name):
            if not (changes := {key: value for key, value in config.items() if found.get(key) != value}):
                break
            outcome = self._admin.alter_configs([ConfigResource("topic", name, changes)], raise_on_unknown=False)
            if (answer := outcome["topic"][name]) == "OK":
                log.warning("topic reconfigured", topic=name)
                found = found | changes
                break
            if "AuthorizationFailed" in answer:
                refusal = "Kafka's user lacks the right to alter configs"
                break
            if not any(error.__name__ in answer for error in _AGAINST_POLICY):
                raise errors.KafkaError(f"cannot configure {name}: {answer}")
            refusal = "the brokers' policy refuses what is declared"
        wrong = [f"{key} is {found.get(key)}, not {it}" for key, it in declared.items() if found.get(key) != it]
        return f"{'; '.join(wrong)}: {refusal}" if wrong else None

    def _configs_to_try(self, name: str) -> Iterator[Config]:
        yield (declared := self._topics.config(name))
        for segment_ms in _LONGER_SEGMENTS_MS:
            if segment_ms > int(declared["segment.ms"]):
                yield declared | {"segment.ms": str(segment_ms)}
