"""Stands before moto's S3 server: it sees each request, and may fail it as S3 and networks do."""

import io
import random
import socket
import time
from contextlib import contextmanager
from dataclasses import dataclass
from unittest.mock import patch

import psutil
from moto.server import DomainDispatcherApplication
from s3fs import S3FileSystem
from werkzeug.wrappers import Response

ERRORS = {"slow down": (503, "SlowDown"), "internal error": (500, "InternalError"), "denied": (403, "AccessDenied")}
PASSING = ("slow down", "internal error", "reset", "answer lost", "cut short")
"""The faults that a second try mends, and that take no time."""


@dataclass
class Request:
    method: str
    path: str
    """/BUCKET/KEY"""
    query: str
    body: bytes
    port: int
    fault: str | None = None
    sent: int = 0
    """Bytes of the answer."""

    def sender(self):
        return next(psutil.Process(c.pid) for c in psutil.net_connections("tcp") if c.laddr.port == self.port and c.pid)


@contextmanager
def faulty(decide=lambda request: None):
    """Yields the list of requests. `decide` is called before each is served, and gives its fault or None."""
    serve, requests = DomainDispatcherApplication.__call__, []

    def stand_before(moto, environ, respond):
        body = environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
        environ["wsgi.input"], connection = io.BytesIO(body), environ["werkzeug.socket"]
        request = Request(*(environ[name] for name in ("REQUEST_METHOD", "PATH_INFO", "QUERY_STRING")), body, 0)
        request.port = environ["REMOTE_PORT"]
        request.fault = fault = decide(request)
        requests.append(request)
        if fault in ERRORS:
            status, code = ERRORS[fault]
            return Response(f"<Error><Code>{code}</Code><Message>{code}</Message></Error>", status)(environ, respond)
        if fault == "time-out":
            time.sleep(S3FileSystem.read_timeout + 1)
        if fault not in ("reset", "time-out"):
            answer = Response.from_app(lambda *call: serve(moto, *call), environ, buffered=True)
            content = answer.get_data()
            request.sent = len(content)
            if fault is None:
                return answer(environ, respond)
            if fault == "cut short" and content:
                respond(answer.status, list(answer.headers))(content[: len(content) // 2])
        connection.shutdown(socket.SHUT_RDWR)
        raise ConnectionError

    with patch.object(DomainDispatcherApplication, "__call__", stand_before):
        yield requests


def now_and_then(seed, share):
    chance = random.Random(seed)
    return lambda request: chance.choice(PASSING) if chance.random() < share else None
