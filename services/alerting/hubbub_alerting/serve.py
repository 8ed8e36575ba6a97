"""`hubbub serve alerting`: scores to alarms, clips and webhooks, each on threads of its own."""

import sys
import time
from collections.abc import Callable
from functools import partial

from hubbub_alerting.kafka.agent import Agent
from hubbub_alerting.kafka.clip_orders import ClipOrders
from hubbub_alerting.policy import CameraPolicy
from hubbub_core.clips.bucket import ClipBucket
from hubbub_core.clips.outbox import ClipOutbox
from hubbub_core.delivery.from_topics import keep_queueing
from hubbub_core.delivery.queue import DeliveryQueue
from hubbub_core.delivery.receivers import FROM_ALERTING, receivers_of
from hubbub_core.errors import SettingsError
from hubbub_core.kafka.cluster import Cluster
from hubbub_core.kafka.follow import follow_actions
from hubbub_core.models.profile import load_profile
from hubbub_core.runtime.private_files import make_private_folder
from hubbub_core.runtime.service import Service
from hubbub_core.runtime.state_file import StateFile
from hubbub_core.settings.reading.reloading import Reloader
from hubbub_core.settings.schema import Settings


def start(settings: Settings, service: Service) -> Reloader:
    # While a clip is cut, the agent waits this long for the interpreter after each of its many system calls.
    sys.setswitchinterval(0.0005)
    cluster, policy = Cluster(settings.kafka), CameraPolicy(settings, load_profile(settings.profile)[0])
    folder, loops = settings.clips.outbox / settings.kafka.prefix, dict[str, Callable[[], None]]()
    state = StateFile(folder, "alerting", service)
    queue = DeliveryQueue(receivers_of(settings, "alerting", FROM_ALERTING), state, service)
    loops["receivers"] = partial(keep_queueing, cluster, service, queue, state)
    if settings.needs_s3:
        bucket = ClipBucket(settings.s3, settings.kafka.prefix, settings.clips.keep_hours)
        outbox = ClipOutbox(make_private_folder(folder, "outbox"))
        loops["clips"] = ClipOrders(cluster, service, policy, bucket, outbox).run
    agent = Agent(cluster, service, policy)
    # All of the topic is read, so that an action is recognised whenever it is delivered again.
    loops["actions"] = partial(follow_actions, cluster, service, time.time(), policy.obey, agent.knows_mutes)
    loops["agent"] = agent.run
    policy.positions.start(service)
    service.depend_on("table")
    service.depend_on("profile")
    service.report_up("profile")
    for name, loop in loops.items():
        service.start(name, loop)

    def change_settings(new: Settings) -> None:
        if new.needs_s3 and not settings.needs_s3:
            raise SettingsError("cameras: one of them keeps clips now, which needs s3 and a restart")
        queue.set_receivers(receivers_of(new, "alerting", FROM_ALERTING))
        policy.change_settings(new)

    return Reloader(change_settings, switch=policy.switch)
