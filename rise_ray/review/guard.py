"""The door of the app. Every URL starts with the token, so no cookie exists for another local server to receive."""

import secrets

from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = [
    (b"content-security-policy", b"default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'"),
    (b"referrer-policy", b"no-referrer"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),  # frames are not blurred here, and must not stay on the browser's disk
]


def guarded(app: ASGIApp, token: str) -> ASGIApp:
    prefix = f"/{token}/".encode()

    async def door(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        if secrets.compare_digest(scope["raw_path"][: len(prefix)], prefix):
            await app({**scope, "root_path": f"/{token}"}, receive, send_with_headers)
        else:
            await PlainTextResponse("Open the whole link that rise printed.", 403)(scope, receive, send_with_headers)

    return door
