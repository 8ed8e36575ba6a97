"""`hubbub serve ser`: the windows topic to the scores topic, by way of Triton."""

from hubbub_core.audio import BLOCK_SAMPLES, to_seconds
from hubbub_core.events import Block, Window
from hubbub_core.kafka.cluster import Cluster
from hubbub_core.kafka.relay import Relay
from hubbub_core.kafka.topics import Topic
from hubbub_core.profile import load_profile
from hubbub_core.service import Service
from hubbub_core.settings import Settings
from hubbub_ser.stage import SerStage
from hubbub_ser.triton_backend import TritonBackend


def start(settings: Settings, service: Service) -> None:
    profile, _ = load_profile(settings.profile)
    backend = TritonBackend(settings.triton, profile, service)
    SerStage(profile, backend)  # its features load now, and not while the first audio waits
    relay = Relay(
        Cluster(settings.kafka),
        service,
        source=Topic.WINDOWS,
        sink=Topic.SCORES,
        hears=Window if profile.window_model else Block,
        new_stage=lambda: SerStage(profile, backend),
        memory_s=to_seconds(profile.window_blocks * BLOCK_SAMPLES),
    )
    service.depend_on("triton")
    service.start("triton", backend.watch)
    service.start("relay", relay.run)
