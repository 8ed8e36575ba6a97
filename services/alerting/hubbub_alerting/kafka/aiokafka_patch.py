"""What Faust's client, aiokafka, has no setting for."""

import asyncio
from collections import defaultdict
from contextlib import nullcontext
from functools import cache, partial
from typing import Any

import aiokafka.client
from aiokafka.protocol.metadata import MetadataRequest


@cache
def patch_aiokafka() -> None:
    # Asking about a missing topic would otherwise make the broker create it, with the wrong partitions.
    aiokafka.client.MetadataRequest = partial(MetadataRequest, allow_auto_topic_creation=False)
    _connect_to_each_broker_apart(aiokafka.client.AIOKafkaClient)


def _connect_to_each_broker_apart(client_class: Any) -> None:
    """A client has one lock for all its new connections, so the sound brokers would wait behind a frozen one."""
    connect = client_class._get_conn

    async def connect_apart(client: Any, node_id: int, **options: Any) -> Any:
        locks = vars(client).setdefault("locks_by_connection", defaultdict(asyncio.Lock))
        async with locks[node_id, options.get("group", aiokafka.client.ConnectionGroup.DEFAULT)]:
            return await connect(client, node_id, **options)

    client_class._get_conn, client_class._get_conn_lock = connect_apart, nullcontext()
