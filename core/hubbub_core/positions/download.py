"""Fetches a feed or a schedule, within limits of size and time."""

import time
from typing import IO
from urllib.parse import unquote

import urllib3

from hubbub_core.settings.fleet import GtfsSettings

_TIMEOUT = urllib3.Timeout(connect=5, read=10)
_MOST_REDIRECTS = 5
_PIECE_BYTES = 2**16


class FeedError(Exception):
    """The text says what is wrong, and holds no address and no key."""


class Downloader:
    def __init__(self, settings: GtfsSettings) -> None:
        """Raises FeedError, ValueError or SettingsError if an address, a header or a certificate is wrong."""
        self._own_headers = settings.revealed_headers()
        self._feed_servers = {_server(it.get_secret_value()) for it in settings.url}
        retries = urllib3.Retry(
            total=None,
            connect=0,
            read=0,
            other=0,
            status=0,
            redirect=_MOST_REDIRECTS,
            respect_retry_after_header=False,
            remove_headers_on_redirect={"authorization", *self._own_headers},  # when it leads to another server
        )
        self._http = urllib3.PoolManager(timeout=_TIMEOUT, retries=retries, ssl_context=settings.ssl_context())

    def fetch(self, url: str, into: IO[bytes], most_bytes: int, within_s: float) -> None:
        """The headers of the settings go only to the servers of the feeds. Raises FeedError."""
        headers = urllib3.make_headers(accept_encoding="gzip", user_agent="hubbub")
        if login := _parsed(url).auth:
            headers |= urllib3.make_headers(basic_auth=unquote(login), basic_auth_encoding="utf-8")
        headers |= self._own_headers if _server(url) in self._feed_servers else {}
        deadline_s = time.monotonic() + within_s
        try:
            with self._http.request("GET", url, headers=headers, preload_content=False) as response:
                if response.status != 200:
                    raise FeedError(f"it answered {response.status}")
                while piece := response.read1(_PIECE_BYTES):
                    into.write(piece)
                    if into.tell() > most_bytes:
                        raise FeedError(f"it is over {most_bytes // 2**20} MB")
                    if time.monotonic() > deadline_s:
                        raise FeedError(f"it takes over {within_s:.0f} s")
        except urllib3.exceptions.HTTPError as error:
            reason = error.reason if isinstance(error, urllib3.exceptions.MaxRetryError) and error.reason else error
            raise FeedError(f"{type(reason).__name__}: {reason.__cause__ or reason.__context__ or ''}") from None


def _server(url: str) -> tuple[object, ...]:
    parts = _parsed(url)
    return parts.scheme, parts.host, parts.port


def _parsed(url: str) -> urllib3.util.Url:
    try:
        return urllib3.util.parse_url(url)
    except ValueError:  # its text quotes the address
        raise FeedError("its url is not valid") from None
