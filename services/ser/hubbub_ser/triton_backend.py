"""The models on a Triton server, over gRPC."""

from collections.abc import Callable
from concurrent.futures import Future, wait

import grpc
import numpy as np
import structlog
from tritonclient.grpc import InferenceServerClient, InferInput, InferResult
from tritonclient.grpc.model_config_pb2 import ModelInstanceGroup
from tritonclient.utils import InferenceServerException

from hubbub_core.audio.samples import Floats
from hubbub_core.models.profile import Profile
from hubbub_core.runtime.service import Service
from hubbub_core.settings.servers import TritonSettings
from hubbub_ser.backend import INPUT_NAME, OUTPUT_NAME, VERSION_PARAMETER, in_requests

_CHECK_EVERY_S = 5
_CHANNEL_OPTIONS = [
    ("grpc.max_reconnect_backoff_ms", 1_000),  # the default grows to two minutes
    ("grpc.enable_http_proxy", 0),  # a proxy meant for the internet must not be sent passengers' audio
    ("grpc.use_local_subchannel_pool", 1),  # or a new client would share the connection of the one that it replaces
]

log = structlog.get_logger()


class TritonBackend:
    """`infer` waits for as long as Triton is away, hung or serving other weights, so no window is skipped."""

    def __init__(self, settings: TritonSettings, profile: Profile, service: Service) -> None:
        self._settings, self._profile, self._service = settings, profile, service
        self._credentials = None
        if settings.uses_tls:
            settings.ssl_context()  # gRPC does not say what is wrong with a file
            files = (settings.ca_file, settings.key_file or settings.cert_file, settings.cert_file)
            self._credentials = grpc.ssl_channel_credentials(*(path.read_bytes() if path else None for path in files))
        self._client: InferenceServerClient | None = None  # one whose server has been checked

    def infer(self, model: str, batch: Floats) -> Floats:
        """All its requests go at once. One after another, each would wait for several threads to get a busy core."""

        def request(client: InferenceServerClient) -> Floats:
            answers = [self._send(client, model, rows) for rows in in_requests(batch)]
            wait(answers)  # so that no call is left open when a failure closes the client
            parts = [it.result().as_numpy(OUTPUT_NAME) for it in answers]
            if any(it is None for it in parts) or sum(map(len, parts)) != len(batch):
                raise InferenceServerException(f"{model} did not answer each row")
            return np.concatenate(parts)

        return self._until_answered(request)

    def watch(self) -> None:
        """Notices an outage while all is quiet, too."""
        while not self._service.stopping.is_set():
            self._until_answered(self._check)
            self._service.beat()
            self._service.stopping.wait(_CHECK_EVERY_S)

    def _send(self, client: InferenceServerClient, model: str, rows: Floats) -> Future[InferResult]:
        answer = Future[InferResult]()
        client.async_infer(
            model,
            [InferInput(INPUT_NAME, rows.shape, "FP32").set_data_from_numpy(rows)],
            lambda result, error: answer.set_exception(error) if error else answer.set_result(result),
            client_timeout=self._settings.timeout_s,
        )
        return answer

    def _until_answered[Result](self, request: Callable[[InferenceServerClient], Result]) -> Result:
        def attempt() -> Result:
            try:
                client = self._client = self._client or self._connect()
                return request(client)
            except InferenceServerException:
                # A node that dies leaves its connection open, and gRPC would go on using it. A new connection may
                # reach another replica. The old client closes once the other thread has let go of it too.
                self._client = None
                raise

        return self._service.retry("triton", attempt, InferenceServerException)

    def _connect(self) -> InferenceServerClient:
        client = InferenceServerClient(self._settings.address, creds=self._credentials, channel_args=_CHANNEL_OPTIONS)
        on_gpu = self._check(client)
        log.info("connected to triton", models_on_gpu=on_gpu)
        if self._settings.expect_gpu and not on_gpu:
            log.warning("triton runs every model on the CPU", advice="see its log; the GPU's driver may be too old")
        return client

    def _check(self, client: InferenceServerClient) -> list[str]:
        """The alarm thresholds hold only for the weights that they were chosen for. Returns the models on a GPU."""
        ours, on_gpu = self._profile.weights_version, []
        for model in self._profile.models:
            config = client.get_model_config(model, client_timeout=self._settings.timeout_s).config
            parameters = config.parameters
            if VERSION_PARAMETER in parameters and (theirs := parameters[VERSION_PARAMETER].string_value) != ours:
                raise InferenceServerException(f"it serves {model} of version {theirs}, but the profile is for {ours}")
            if any(group.kind == ModelInstanceGroup.KIND_GPU for group in config.instance_group):
                on_gpu.append(model)
        return on_gpu
