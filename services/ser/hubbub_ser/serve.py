"""`hubbub serve ser`: the windows topic to the scores topic, by way of Triton."""

from hubbub_core.audio.samples import BLOCK_SAMPLES, to_seconds
from hubbub_core.contracts.events import Block, Utterance, Window
from hubbub_core.contracts.kinds import Basis, Kind, kinds_based_on
from hubbub_core.contracts.streams import camera_of, camera_under_test
from hubbub_core.kafka.cluster import Cluster
from hubbub_core.kafka.relay import Relay
from hubbub_core.kafka.topics import Lane, Topic
from hubbub_core.kafka.wire import WireEvent, split_name
from hubbub_core.runtime.service import Service
from hubbub_core.settings.profiles import Profiles
from hubbub_core.settings.reading.reloading import Reloader
from hubbub_core.settings.schema import CameraSettings, Settings
from hubbub_ser.outgoing import OutgoingScores
from hubbub_ser.stage import SerStage
from hubbub_ser.triton_backend import TritonBackend
from hubbub_ser.utterances import MEMORY_S as UTTERANCE_MEMORY_S
from hubbub_ser.utterances import UtterancePicker


def start(settings: Settings, service: Service) -> Reloader:
    profiles = Profiles.of(settings)
    profile = profiles.live
    backend = TritonBackend(settings.triton, profile, service)
    words, listed = settings.words, {camera.id: camera for camera in settings.cameras}

    def change_settings(new: Settings) -> None:
        nonlocal listed
        listed = {camera.id: camera for camera in new.cameras}

    def switch(new: Profiles) -> None:
        nonlocal profiles
        profiles = new

    def new_stage(lane: Lane) -> OutgoingScores:
        def camera_at(name_on_the_wire: str) -> CameraSettings:
            name = camera_of(split_name(name_on_the_wire, lane)[1])
            return listed.get(name) or CameraSettings.unlisted(name)

        def kinds_at(name: str) -> frozenset[Kind]:
            return frozenset() if camera_under_test(name) else settings.speech_rules(camera_at(name)).word_kinds

        picker = UtterancePicker(words.budget_s_per_minute, kinds_at) if words.enabled else None
        stage = SerStage(profile, backend, picker, lambda: profiles)
        emotions = kinds_based_on(Basis.EMOTION) & profile.rules.keys()
        return OutgoingScores(stage, lambda name: bool(camera_at(name).kinds & emotions))

    def sink(event: WireEvent, lane: Lane) -> Topic:
        # All of a replay passes through words, which paces it and keeps its order. Live scores never wait there.
        return Topic.SPEECH if isinstance(event, Utterance) or (words.enabled and lane is Lane.REPLAY) else Topic.SCORES

    new_stage(Lane.LIVE)  # its features load now, and not while the first audio waits
    relay = Relay(
        Cluster(settings.kafka),
        service,
        source=Topic.WINDOWS,
        sink=sink,
        new_stage=new_stage,
        hears=Window if profile.window_model else Block,
        memory_s=to_seconds(profile.memory_blocks * BLOCK_SAMPLES) + (UTTERANCE_MEMORY_S if words.enabled else 0),
    )
    service.depend_on("triton")
    service.start("triton", backend.watch)
    service.start("relay", relay.run)
    return Reloader(change_settings, switch=switch)
