"""Serves the app on loopback."""

import secrets
import socket

import uvicorn

from rise_ray.inputs import InputError
from rise_ray.review.app import create_app
from rise_ray.review.guard import guarded
from rise_ray.review.workspace import Workspace


class Server:
    """Listens from the start, so that its link can be opened at once. Port 0 is any that is free."""

    def __init__(self, workspace: Workspace, port: int = 0) -> None:
        token = secrets.token_urlsafe(24)
        app = guarded(create_app(workspace), token)
        try:
            self._socket = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            raise InputError(f"--port {port}: {error.strerror}: choose another, or leave it out") from None
        # Connections inherit it. Without it, a reply's body waits 40 ms behind its headers.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.link = f"http://127.0.0.1:{self._socket.getsockname()[1]}/{token}/"
        config = uvicorn.Config(app, log_level="warning", lifespan="off", ws="none", timeout_graceful_shutdown=5)
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        """Until Ctrl-C, or `stop` from another thread."""
        self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True
