"""The clips that alerting has put into S3."""

from minio.commonconfig import CopySource

from hubbub_core.s3 import failing_as_a_folder_does, s3_client
from hubbub_core.server_settings import S3Settings


class BucketShelf:
    def __init__(self, settings: S3Settings, prefix: str) -> None:
        self._client, self._bucket, self._prefix = s3_client(settings), settings.bucket, prefix

    @failing_as_a_folder_does()
    def read(self, name: str, *, held: bool) -> bytes:
        with self._client.get_object(self._bucket, self._key(name, held=held)) as response:
            return response.read()

    @failing_as_a_folder_does()
    def hold(self, name: str) -> None:
        original = CopySource(self._bucket, self._key(name, held=False))
        self._client.copy_object(self._bucket, self._key(name, held=True), original)

    @failing_as_a_folder_does()
    def release(self, name: str) -> None:
        self._client.remove_object(self._bucket, self._key(name, held=True))

    def _key(self, name: str, *, held: bool) -> str:
        return f"{self._prefix}/{'held' if held else 'clips'}/{name}"
