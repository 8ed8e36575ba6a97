"""What the released commit stored still opens, whole. Its own code wrote the archive beside this file.

Each part holds the same two seconds of synthetic audio, or the scream alarm that was still open for them.
tests/console and tests/ser do the same for a full console database and for a model folder.
"""

import json
import sqlite3
import tarfile
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest

from devstack.commands import Running
from devstack.deployment import WebhookReceiver
from devstack.process import wait_until
from hubbub.replay.capture_file import read_capture
from hubbub_alerting.clips.writer import ClipWriter
from hubbub_alerting.kafka.partition import Partition
from hubbub_alerting.policy import CameraPolicy
from hubbub_core.clips.folder import ClipFolder
from hubbub_core.clips.outbox import ClipOutbox
from hubbub_core.contracts.events import AudioStopped
from hubbub_core.kafka.cluster import Cluster
from hubbub_core.kafka.publisher import Publisher
from hubbub_core.kafka.topics import Lane, Topic
from hubbub_core.kafka.wire import Message, decode, encode
from hubbub_core.runtime.service import Service
from hubbub_core.settings.reading.loading import load_settings
from hubbub_ingest.decoding.files import read_whole
from hubbub_ingest.uplink.spool import Spool

SAMPLES = np.concatenate([np.arange(8_000) % 100 + number for number in range(4)])
END_SAMPLE = 1_767_225_602 * 16_000


@pytest.fixture
def stored(tmp_path):
    with tarfile.open(Path(__file__).with_name("d0d80b4.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.fixture
def policy(stored, model):
    return CameraPolicy(load_settings(stored / "hubbub.yaml"), model.profile)


def messages(stored):
    return msgspec.msgpack.decode((stored / "messages.msgpack").read_bytes())


def test_every_type_of_message_is_read(stored):
    read = [decode(it, Topic(topic), Lane.LIVE) for topic, values in messages(stored).items() for it in values]
    assert {it.audio_offset for it in read} == {7}
    assert len({type(it.event) for it in read}) == 12
    heard = [it.event.samples for it in read if getattr(it.event, "samples", None) is not None]
    assert np.array_equal(heard, [SAMPLES[:8_000]] * 4)


def test_the_spool_and_a_recording_give_their_audio(stored):
    with closing(Spool(stored / "spool" / "hubbub-0.sqlite", 900)) as spool:
        spooled = [decode(it.value, Topic.AUDIO, Lane.LIVE).event for it in spool.peek().messages]
    *recorded, _ = read_capture(stored / "ride.hubbub")
    for chunks in (spooled, recorded):
        assert np.array_equal(np.concatenate([it.samples for it in chunks]), SAMPLES)
        assert chunks[-1].end_sample == END_SAMPLE


def test_a_clip_in_the_outbox_is_stored_just_as_the_clips_folder_has_it(stored, policy):
    [old], told, store = (stored / "clips").iterdir(), [], ClipFolder(stored / "store")
    ClipWriter(policy, store, ClipOutbox(stored / "outbox" / "hubbub"), Service("test"), told.append).tend()
    assert [Path(it.data.clip).name for it in told] == [old.name]
    assert store.read(old.name, held=False) == ClipFolder(old.parent).read(old.name, held=False)
    assert np.array_equal(read_whole(old), SAMPLES)


def test_alerting_goes_on_from_its_rows_and_ends_their_open_alarm_with_its_clip(stored, policy):
    cluster = Cluster(policy.settings.kafka.model_copy(update={"partitions": 1}))
    rows = msgspec.msgpack.decode((stored / "rows.msgpack").read_bytes())
    partition, publisher = Partition(cluster, policy, "hubbub.scores", 0, rows), Publisher(cluster, Service("test"))
    values = [*messages(stored)["scores"][:5], encode(Message(AudioStopped("a", END_SAMPLE)))]
    records = [SimpleNamespace(offset=it, value=values[it]) for it in range(partition.next_offset, len(values))]
    ended, order = (it for record in records for it in partition.take(record, time.time(), publisher))
    [clip] = (stored / "clips").iterdir()
    assert json.loads(ended.value)["subject"] in clip.name
    assert decode(order.value, Topic.CLIP_ORDERS, Lane.LIVE).audio_offset == 7


def test_run_starts_on_the_settings_and_delivers_what_the_database_still_owed(stored):
    with closing(sqlite3.connect(stored / "console.sqlite")) as database:
        [(owed,)] = database.execute("SELECT id FROM outbox")
    with WebhookReceiver("centre").start() as centre:
        config = stored / "hubbub.yaml"
        config.write_text(config.read_text().replace("http://127.0.0.1:9/", centre.settings["url"]))
        with Running(config) as running:
            wait_until(lambda: owed in [it["id"] for it in centre.taken], running.output)
