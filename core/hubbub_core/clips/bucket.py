"""Clips in MinIO or any other S3 store."""

import hashlib
import io
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import structlog
from minio.commonconfig import CopySource
from minio.error import S3Error

from hubbub_core.audio.samples import to_seconds, to_utc
from hubbub_core.clips.lifecycle import Lifecycle
from hubbub_core.clips.s3 import raising_os_errors, s3_client
from hubbub_core.clips.store import CLIP_NAMES, ClipFile
from hubbub_core.settings.servers import S3Settings

_PART_BYTES = 2**30  # one request, which S3 checks against its hash and stores whole or not at all
_MOST_GAPS_IN_METADATA = 50  # S3 allows 2 kB; the event lists them all

log = structlog.get_logger()


class ClipBucket:
    """Everything under PREFIX/clips expires. Held copies are under PREFIX/held."""

    label = "s3"

    def __init__(self, settings: S3Settings, prefix: str, keep_hours: float) -> None:
        self._client = s3_client(settings)
        self._bucket, self._folder, self._keep_days = settings.bucket, f"{prefix}/clips", math.ceil(keep_hours / 24)
        self._held = f"{prefix}/held"
        self._is_lifecycle_due = True

    @raising_os_errors()
    def store(self, clip: ClipFile) -> str:
        gaps_s = ([to_seconds(sample - clip.start_sample) for sample in gap] for gap in clip.gaps)
        gaps = [f"{start_s:.3f}-{end_s:.3f}" for start_s, end_s in gaps_s]
        if len(gaps) > _MOST_GAPS_IN_METADATA:
            gaps[_MOST_GAPS_IN_METADATA:] = ["..."]
        key = f"{self._folder}/{clip.name}"
        metadata = {
            "sha256": clip.sha256,
            "start": to_utc(clip.start_sample).isoformat(),
            "gaps": ",".join(gaps) or "none",
        }
        self._put(key, clip.content, clip.media_type, metadata)
        return f"s3://{self._bucket}/{key}"

    @raising_os_errors()
    def read(self, name: str, *, held: bool) -> bytes:
        with self._client.get_object(self._bucket, f"{self._held if held else self._folder}/{name}") as response:
            return response.read()

    @raising_os_errors()
    def hold(self, name: str) -> None:
        original = CopySource(self._bucket, f"{self._folder}/{name}")
        self._client.copy_object(self._bucket, f"{self._held}/{name}", original)

    def held_names(self) -> set[str]:
        with suppress(FileNotFoundError), raising_os_errors():  # there is no bucket yet
            entries = self._client.list_objects(self._bucket, f"{self._held}/")
            return {it.object_name.removeprefix(f"{self._held}/") for it in entries if it.object_name}
        return set()

    @raising_os_errors()
    def put_held(self, name: str, content: bytes) -> None:
        media_type = "video/mp4" if name.endswith(".mp4") else "audio/wav"
        self._put(f"{self._held}/{name}", content, media_type, {"sha256": hashlib.sha256(content).hexdigest()})

    @raising_os_errors()
    def release(self, name: str) -> None:
        self._client.remove_object(self._bucket, f"{self._held}/{name}")

    @raising_os_errors()
    def erase(self, name: str) -> None:
        for key in (f"{self._folder}/{name}", f"{self._held}/{name}"):
            self._client.remove_object(self._bucket, key)

    @raising_os_errors()
    def expire(self, stored_before_unix_s: float) -> int:
        """A clip that cannot be deleted, as under an object lock, does not keep the others from being deleted."""
        entries = self._in_bucket(lambda: list(self._client.list_objects(self._bucket, f"{self._folder}/", True)))
        count, refusal = 0, None
        for entry in entries:
            is_old = entry.last_modified and entry.last_modified.timestamp() < stored_before_unix_s
            if is_old and entry.object_name and CLIP_NAMES.fullmatch(entry.object_name):
                try:
                    self._client.remove_object(self._bucket, entry.object_name)
                    count += 1
                except S3Error as error:
                    refusal = error
        if refusal:
            raise refusal
        return count

    def _put(self, key: str, content: bytes, media_type: str, metadata: dict[str, Any]) -> None:
        self._in_bucket(
            lambda: self._client.put_object(
                self._bucket, key, io.BytesIO(content), len(content), media_type, metadata, part_size=_PART_BYTES
            )
        )

    def _in_bucket[Answer](self, request: Callable[[], Answer]) -> Answer:
        """The request goes first, so that it needs no right but its own. A missing bucket is made."""
        was_due, self._is_lifecycle_due = self._is_lifecycle_due, True  # after a failure the store may be a new one
        try:
            answer = request()
        except S3Error as error:
            if error.code != "NoSuchBucket":
                raise
            try:
                self._client.make_bucket(self._bucket)
            except S3Error as refusal:
                if refusal.code != "BucketAlreadyOwnedByYou":  # another replica has just made it
                    raise OSError(f"there is no bucket {self._bucket}, and making it failed: {refusal.code}") from None
            answer, was_due = request(), True
        self._is_lifecycle_due = False
        if was_due:
            self._add_lifecycle_rule()
        return answer

    def _add_lifecycle_rule(self) -> None:
        """S3's own expiry counts in whole days, so it only serves while Hubbub is not running. This never raises."""
        try:
            with raising_os_errors():
                lifecycle = Lifecycle(self._client, self._bucket)
                if rules := lifecycle.rules_that_expire(f"{self._held}/"):
                    log.error("a lifecycle rule of the bucket will delete held clips", rules=rules, under=self._held)
                lifecycle.expire(f"{self._folder}/", self._keep_days)
        except OSError as error:
            log.warning("clips will expire only while alerting runs", reason=f"lifecycle rule: {error}")
