"""A client for any OpenAI-compatible endpoint, with bounded concurrency, retries and a cache of replies."""

import base64
import hashlib
import json
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from rise_ray.inputs import InputError, Strict
from rise_ray.storage import files

_INSTEAD = {"max_tokens": "max_completion_tokens", "temperature": None}
"""Fields that OpenAI's reasoning models refuse, with what they take in their place. Older servers know only these."""
_CONNECT = 5.0  # seconds, as in the library: one number for `timeout` would replace this limit too


class Endpoint(Strict):
    url: str
    """The API's base, as in http://localhost:8000/v1."""
    model: str
    api_key_env: str | None = None
    """The environment variable that holds the key. Without it no key is sent."""
    concurrency: int = Field(default=4, ge=1)
    """Calls in flight from each worker."""
    retries: int = Field(default=5, ge=0)
    """After time-outs, lost connections, 429 and 5xx. A `Retry-After` of up to two minutes is honoured."""
    timeout: float = Field(default=300.0, gt=0)
    """Seconds a try."""
    body: str = "{}"
    """A JSON object laid over each request, as in '{"reasoning_effort": "high"}'. A null removes its field."""

    @field_validator("url")
    @classmethod
    def _is_plain_http(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username or parts.query:
            raise ValueError("write it as http://HOST:PORT/v1, with any key in the variable that api_key_env names")
        return url

    @field_validator("body")
    @classmethod
    def _is_an_object(cls, body: str) -> str:
        if not isinstance(json.loads(body), dict):
            raise ValueError("""write it as a JSON object in quotes, as in '{"reasoning_effort": "high"}'""")
        return body

    def api_key(self) -> str | None:
        """Call it before any work, to fail early."""
        if self.api_key_env and not os.environ.get(self.api_key_env):
            raise InputError(f"api_key_env: the variable {self.api_key_env} is not set: export the key of {self.url}")
        return os.environ[self.api_key_env] if self.api_key_env else None


@dataclass(frozen=True)
class Request:
    images: Sequence[bytes]
    """JPEG files, which come before the text."""
    text: str
    max_tokens: int
    schema: dict[str, Any] | None = None
    """A JSON Schema to hold the reply to. Some servers ignore it."""
    is_valid: Callable[[str], bool] | None = None
    """A reply that fails it is a failure, and is not cached."""


@dataclass(frozen=True)
class Reply:
    text: str = ""
    failure: str | None = None
    """Why there is no reply, after all retries."""
    cached: bool = False
    cut: bool = False
    """It ran on until its limit of tokens."""


class Chat:
    def __init__(self, endpoint: Endpoint, cache: str) -> None:
        """`cache` is a folder with one file a reply, which any number of workers may share."""
        import openai  # it takes most of a second, which runs without an endpoint need not pay

        self._endpoint, self._cache = endpoint, cache
        self._refused: set[str] = set()
        self._unconnected = 0
        """Calls in a row that got no connection or timed out. A server that is down would cost each all its retries."""
        # Left to itself, the library sends the key, ids and headers of the OPENAI_* variables to any host.
        key = endpoint.api_key() or "none"
        ambient = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")]
        own = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        omitted = [name for name in (*ambient, "OpenAI-Organization", "OpenAI-Project") if name.title() not in own]
        headers: dict[str, Any] = dict.fromkeys(omitted, openai.Omit()) | own
        self._client = openai.OpenAI(
            base_url=endpoint.url,
            api_key=key,
            default_headers=headers,
            max_retries=endpoint.retries,
            timeout=openai.Timeout(endpoint.timeout, connect=min(endpoint.timeout, _CONNECT)),
        )

    def ask_all(self, requests: Iterable[Request]) -> Iterator[Reply]:
        """Replies in the requests' order. Requests are drawn only a little ahead, so their pictures never pile up."""
        pending: deque[Future[Reply]] = deque()
        with ThreadPoolExecutor(self._endpoint.concurrency) as pool:
            for request in requests:
                pending.append(pool.submit(self.ask, request))
                if len(pending) >= 2 * self._endpoint.concurrency:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)

    def ask(self, request: Request) -> Reply:
        """A wrong key, path or model raises `InputError`, as every other call would fail too."""
        import openai

        body = self._body(request)
        key = hashlib.sha256(json.dumps([self._endpoint.url, body], sort_keys=True).encode()).hexdigest()
        path = files.join(self._cache, key[:2], f"{key}.json")
        with suppress(FileNotFoundError, ValueError):  # a power cut can leave an empty file
            return Reply(**json.loads(files.filesystem(path).cat_file(path)), cached=True)
        if self._unconnected >= 2 * self._endpoint.concurrency:
            return Reply(failure=f"not tried, as the last {self._unconnected} calls did not get through")
        try:
            completion = self._post(body)
            self._unconnected = 0
            choice = completion["choices"][0]
            text, cut = choice["message"]["content"], choice.get("finish_reason") == "length"
        except (openai.AuthenticationError, openai.PermissionDeniedError, openai.NotFoundError) as error:
            raise InputError(
                f"{self._endpoint.url}: refused the model {self._endpoint.model!r} with status {error.status_code}: "
                "correct url, model or the key that api_key_env names"
            ) from None
        except openai.APIStatusError as error:
            return Reply(failure=f"status {error.status_code}: {error.response.text:.300}")
        except openai.APIError as error:
            self._unconnected += isinstance(error, openai.APIConnectionError)
            return Reply(failure=f"{type(error).__name__}: {error.message:.200}")
        except (LookupError, TypeError, ValueError):
            return Reply(failure="the server's answer is not a chat completion")
        if not isinstance(text, str) or not text.strip():
            return Reply(failure="the reply is empty: a thinking model may need more tokens", cut=cut)
        if request.is_valid and not request.is_valid(text):
            cause = "was cut at its limit of tokens" if cut else "does not fit the schema"
            return Reply(failure=f"the reply {cause}: {text!r:.200}", cut=cut)
        files.write_bytes(path, json.dumps({"text": text, "cut": cut}).encode())
        return Reply(text, cut=cut)

    def _post(self, body: dict[str, Any]) -> Any:
        """A field of `_INSTEAD` that the server has refused by name is not sent again."""
        import openai

        fields = {_INSTEAD[name] if name in self._refused else name: value for name, value in body.items()}
        try:
            return self._client.post("/chat/completions", body={n: v for n, v in fields.items() if n}, cast_to=object)
        except openai.BadRequestError as error:
            if error.param not in _INSTEAD.keys() & fields.keys() or not str(error.code).startswith("unsupported"):
                raise
            self._refused.add(str(error.param))
        return self._post(body)

    def _body(self, request: Request) -> dict[str, Any]:
        urls = (f"data:image/jpeg;base64,{base64.b64encode(image).decode()}" for image in request.images)
        content = [
            *({"type": "image_url", "image_url": {"url": u}} for u in urls),
            {"type": "text", "text": request.text},
        ]
        schema = request.schema and {"name": "answers", "strict": True, "schema": request.schema}
        body = {
            "model": self._endpoint.model,
            "messages": [{"role": "user", "content": content}],
            "max_tokens": request.max_tokens,
            "temperature": 0,
            "response_format": schema and {"type": "json_schema", "json_schema": schema},
        }
        return {name: value for name, value in (body | json.loads(self._endpoint.body)).items() if value is not None}
