"""Real Kafka brokers on loopback, from the jars in .tools."""

import secrets
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path

from kafka import KafkaAdminClient, admin

from devstack.certificates import Certificates
from devstack.process import TOOLS, NotInstalledError, Process, free_port, installed

_PROTOCOLS = ("PLAINTEXT", "SASL_PLAINTEXT", "SASL_SSL")


def java(*class_path: Path) -> list[str]:
    """The command that runs one of Kafka's classes, up to the name of the class."""
    if not (TOOLS / "kafka").is_dir():
        raise NotInstalledError("Kafka is not installed: run tools/install_servers.sh")
    # On two cores the optimising compiler and a parallel collector cost more than they give.
    command = [installed("java"), "-Xms256m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
    command.append("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn")
    return [*command, "-cp", ":".join([f"{TOOLS}/kafka/*", *map(str, class_path)])]


class Kafka(Process):
    """`settings` reach it with every right and no login. With `certificates`, `secure_settings` reach it over TLS.

    `properties` win over those here, and may name classes that are in `folder`. `scram_address` is that of a
    proxy in front of `scram_port`.
    """

    def __init__(
        self,
        folder: Path,
        certificates: Certificates | None = None,
        properties: Mapping[str, object] | None = None,
        scram_address: str | None = None,
    ) -> None:
        port, self.scram_port = free_port(), free_port()
        self.settings: dict[str, object] = {"brokers": f"127.0.0.1:{port}"}
        listeners = [f"PLAINTEXT://127.0.0.1:{port}", f"SASL_PLAINTEXT://127.0.0.1:{self.scram_port}"]
        scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        config: dict[str, object] = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@127.0.0.1:{free_port()}",
            "controller.listener.names": "CONTROLLER",
            "listener.security.protocol.map": ",".join(["CONTROLLER:PLAINTEXT", *(f"{it}:{it}" for it in _PROTOCOLS)]),
            "listener.name.sasl_plaintext.sasl.enabled.mechanisms": "SCRAM-SHA-512",
            "listener.name.sasl_plaintext.scram-sha-512.sasl.jaas.config": scram,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS;User:hubbub",
            "log.dirs": folder / "kafka",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "log.cleaner.dedupe.buffer.size": 2**23,  # as in docker/kafka.properties
            **(properties or {}),
        }
        if certificates:
            secure_port, password = free_port(), secrets.token_hex(8)
            listeners.append(f"SASL_SSL://127.0.0.1:{secure_port}")
            config |= _secure_listener(folder, certificates, password)
            self.secure_settings: dict[str, object] = {
                "brokers": f"127.0.0.1:{secure_port}",
                "ca_file": str(certificates.ca),
                "sasl_mechanism": "plain",
                "username": "hubbub",
                "password": password,
            }
        voters = dict(voter.split("@") for voter in str(config["controller.quorum.voters"]).split(","))
        config["advertised.listeners"] = ",".join(listeners).replace(
            own := f"127.0.0.1:{self.scram_port}", scram_address or own
        )
        config["listeners"] = ",".join([*listeners, f"CONTROLLER://{voters[str(config['node.id'])]}"])
        self._config = folder / "kafka.properties"
        self._config.write_text("".join(f"{key}={value}\n" for key, value in config.items()))
        super().__init__("kafka", folder, port, [*java(folder), "kafka.Kafka", self._config])
        self.wipe()

    def wipe(self) -> None:
        """Leaves it with no data, as a new disk would. It must not be running."""
        shutil.rmtree(self.folder / "kafka", ignore_errors=True)
        storage = ["kafka.tools.StorageTool", "format", "--cluster-id", "aHViYnViLWxvY2FsLWRldg"]
        subprocess.run([*java(self.folder), *storage, "--config", self._config], check=True, capture_output=True)

    def add_user(self, prefix: str, *, on_topics: Iterable[str], on_groups: Iterable[str] = ()) -> dict[str, object]:
        """The settings of a new user who logs in with SCRAM, and has only these rights under the prefix."""
        name, password = f"user-{secrets.token_hex(4)}", secrets.token_hex(8)
        rights = [
            admin.ACL(
                f"User:{name}",
                "*",
                admin.ACLOperation[operation],
                admin.ACLPermissionType.ALLOW,
                admin.ResourcePattern(kind, f"{prefix}.", admin.ACLResourcePatternType.PREFIXED),
            )
            for kind, operations in ((admin.ResourceType.TOPIC, on_topics), (admin.ResourceType.GROUP, on_groups))
            for operation in operations
        ]
        with closing(KafkaAdminClient(bootstrap_servers=self.settings["brokers"])) as client:
            if rights:
                client.create_acls(rights)
            client.alter_user_scram_credentials([admin.UserScramCredentialUpsertion(name, "SCRAM-SHA-512", password)])
        return {"brokers": f"127.0.0.1:{self.scram_port}", "prefix": prefix, "username": name, "password": password}


def three_brokers(folder: Path) -> list[Kafka]:
    """One cluster, not yet started, that keeps three copies and goes on with two."""
    shared = {
        "controller.quorum.voters": ",".join(f"{number}@127.0.0.1:{free_port()}" for number in (1, 2, 3)),
        "default.replication.factor": 3,
        "offsets.topic.replication.factor": 3,
        "offsets.topic.num.partitions": 3,
        "min.insync.replicas": 2,
    }
    for number in (1, 2, 3):
        (folder / f"broker-{number}").mkdir()
    return [Kafka(folder / f"broker-{number}", None, shared | {"node.id": number}) for number in (1, 2, 3)]


def _secure_listener(folder: Path, certificates: Certificates, password: str) -> dict[str, object]:
    key = ["openssl", "pkcs8", "-topk8", "-nocrypt", "-in", str(certificates.key)]  # the form that Java reads
    (folder / "kafka.pem").write_bytes(subprocess.check_output(key) + certificates.cert.read_bytes())
    login = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_hubbub="{password}";'
    return {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "kafka.pem",
        "listener.name.sasl_ssl.sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": login,
    }
