"""Hosted models, against a small OpenAI-compatible server."""

import base64
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from PIL import Image

from rise_ray import api
from rise_ray.config import change, load_settings
from rise_ray.formats.predictions import read_predictions
from rise_ray.inputs import InputError
from rise_ray.storage.run_directory import RunDirectory
from rise_ray.vlm.hosted import ask
from rise_ray.vlm.settings import Hosted
from tests.vlm.contexts import list_models
from tests.vlm.tiny import make_sample, write_dataset


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            served.bodies.append(body)
            status = 500 if served.fails in body["messages"][0]["content"][-1]["text"] else 200
            reply = {"choices": [{"message": {"content": served.content}, "finish_reason": "length"}]}
            if refused := [name for name in served.refuses if name in body]:
                status, reply = 400, {"error": {"param": refused[0], "code": served.refuses[refused[0]]}}
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as served:
        served.bodies, served.fails, served.url = [], "nothing", f"http://127.0.0.1:{served.server_port}/v1"
        served.refuses, served.content = {}, "A"
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.shutdown()


@pytest.mark.parametrize(
    ("options", "sent"),
    [
        ({}, {}),
        ({"thinking": False}, {"reasoning_effort": "none"}),
        ({"thinking": True, "body": '{"reasoning_effort": "high"}'}, {"reasoning_effort": "high"}),
        (
            {"thinking": True, "thinking_field": "chat_template_kwargs"},
            {"chat_template_kwargs": {"enable_thinking": True}},
        ),
    ],
)
def test_thinking_is_asked_for_as_the_server_reads_it(server, tmp_path, options, sent):
    list(ask(Hosted(url=server.url, model="m", **options), str(tmp_path), [make_sample("a", 0, 1)], 10**6, 9))
    (body,) = server.bodies
    assert {name: body[name] for name in ("reasoning_effort", "chat_template_kwargs") if name in body} == sent
    assert (body["max_tokens"] == 9) == (options.get("thinking") is False)


def test_a_reasoning_model_gets_its_limit_by_the_name_that_it_takes(server, tmp_path):
    def replies(cache):
        hosted = Hosted(url=server.url, model="m", thinking=False, concurrency=1)
        return [reply.text for reply, _ in ask(hosted, str(tmp_path / cache), [make_sample("a", 0, 2)], 10**6, 9)]

    server.refuses = {"max_tokens": "unsupported_parameter", "temperature": "unsupported_value"}
    assert replies("first") == ["A", "A"]
    assert len(server.bodies) == 4
    assert server.bodies[-1].keys() == {"model", "messages", "max_completion_tokens", "reasoning_effort"}
    assert server.bodies[-1]["max_completion_tokens"] == 9
    server.refuses = {"max_tokens": "invalid_value"}
    assert replies("second") == [None, None]


def test_thinking_that_never_ends_is_an_empty_reply_and_no_failure(server, tmp_path):
    server.content = None
    ((prediction, cut),) = ask(Hosted(url=server.url, model="m"), str(tmp_path), [make_sample("a", 0, 1)], 10**6, 9)
    assert (prediction.text, prediction.failure, cut) == ("", None, True)


def test_a_served_qwen_gets_frames_of_the_size_that_its_boxes_are_in(server, tmp_path):
    hosted, sample = Hosted(url=server.url, model="m", codec="qwen2.5-vl"), make_sample("a", 0, 1, (1920, 1080))
    ((prediction, _),) = ask(hosted, str(tmp_path), [sample], 768 * 768, 9)
    *pictures, text = server.bodies[0]["messages"][0]["content"]
    files = [base64.b64decode(picture["image_url"]["url"].partition(",")[2]) for picture in pictures]
    assert [Image.open(io.BytesIO(file)).size for file in files] == [(1008, 560)] * 5
    assert prediction.codec.size == (1008, 560)
    assert text["text"].endswith(prediction.codec.prompt(sample.clip.questions[0]))


def test_a_failed_call_is_a_failure_and_alone_is_asked_again(server, in_process, tmp_path):
    folder, hosted = RunDirectory.at(str(tmp_path)), {"url": server.url, "model": "org/m-1.5", "retries": 0}
    settings = change(load_settings("cpu"), {"model": {"name": None}, "predict": {"hosted": [hosted]}}, "test")
    write_dataset(folder.shards, {}, {"c": [3]})

    def replies():
        (contestant,) = list_models(folder, settings)
        return [(p.text, bool(p.failure)) for path in contestant.paths for p in read_predictions(path)]

    server.fails = "Where will"
    (cause,) = api.predict(folder.root, settings)["predict"].failures.values()
    assert cause.startswith("1 of 3 questions failed")
    assert replies() == [("A", False), (None, True), ("A", False)]
    server.fails = "nothing"
    tally = api.predict(folder.root, settings)["predict"]
    assert (tally.failures, tally.notes) == ({}, ["org/m-1.5: 3 replies ran on until their limit of tokens"])
    assert replies() == [("A", False)] * 3
    assert len(server.bodies) == 4


def test_a_hosted_model_listed_twice_is_refused():
    with pytest.raises(InputError, match="same model and thinking"):
        change(load_settings("cpu"), {"predict": {"hosted": [{"url": "http://localhost/v1", "model": "m"}] * 2}}, "f")
