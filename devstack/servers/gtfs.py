"""A GTFS-Realtime feed and its schedule, served on loopback."""

import io
import threading
import time
import zipfile
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from google.transit.gtfs_realtime_pb2 import FeedMessage

Json = dict[str, Any]
Answer = bytes | Callable[[BaseHTTPRequestHandler], None]

TABLES = {
    "routes": "route_id,route_short_name,route_long_name\nr1,L1,Bellvitge - Fondo\n",
    "stops": 'stop_id,stop_name\ns1,Espanya\ns2,Urgell\ns3,"Plaça de Sants, andana 1"\n',
    "trips": "route_id,trip_id,trip_headsign\nr1,t1,Fondo\n",
    "stop_times": "trip_id,stop_id,stop_sequence\nt1,s2,20\nt1,s1,9\nt1,s3,30\n",
}


def schedule_zip(folder: str = "", **tables: str) -> bytes:
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in (TABLES | tables).items():
            archive.writestr(f"{folder}{name}.txt", text)
    return content.getvalue()


def vehicle(label: str, **fields: object) -> Json:
    """An entity of the feed. By default it is on its way to Urgell."""
    place = {"position": {"latitude": 41.38, "longitude": 2.16}, "trip": {"trip_id": "t1"}, "stop_id": "s2"}
    return {"vehicle": {"vehicle": {"id": f"v-{label}", "label": label}} | place | fields}


def feed_of(*entities: Json, timestamp: float | None = None) -> bytes:
    header = {"gtfs_realtime_version": "2.0", "timestamp": int(time.time() if timestamp is None else timestamp)}
    numbered = [{"id": str(number)} | entity for number, entity in enumerate(entities)]
    return bytes(FeedMessage(header=header, entity=numbered).SerializeToString())


class FeedServer:
    """`answers` holds what each path gives. With a `key`, a request without it in X-Api-Key gets 401."""

    def __init__(self, key: str | None = None) -> None:
        self.answers: dict[str, Answer] = {"/gtfs.zip": schedule_zip(), "/vehicles": feed_of()}
        self.keys_seen: list[str | None] = []
        server = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                server.keys_seen.append(self.headers["x-api-key"])
                with suppress(ConnectionError):
                    if key and self.headers["x-api-key"] != key:
                        self.send_error(401)
                    elif callable(answer := server.answers.get(self.path.partition("?")[0])):
                        answer(self)
                    else:
                        self.send_response(404 if answer is None else 200)
                        self.end_headers()
                        self.wfile.write(answer or b"")

            def log_message(self, *_: object) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.settings: Json = {"url": f"{self.url}/vehicles", "schedule_url": f"{self.url}/gtfs.zip", "every_s": 1}
        self.settings |= {"headers": {"X-Api-Key": key}} if key else {}

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
