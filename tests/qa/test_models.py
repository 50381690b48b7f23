"""The chat client, the model Oracle and the model miner, against a scripted server that misbehaves."""

import base64
import io
import json
import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import PIL.Image
import pytest

from rise_ray.chat import Chat, Endpoint, Reply, Request
from rise_ray.formats.shards import read_clips
from rise_ray.inputs import InputError
from rise_ray.qa.build import OracleError
from rise_ray.qa.catalogue import BUILT_IN
from rise_ray.qa.checks import check_inputs
from rise_ray.qa.dataset import write_dataset
from rise_ray.qa.drafts import Draft
from rise_ray.qa.model_oracle import Consultation
from rise_ray.qa.review.sheets import Sheets
from rise_ray.qa.settings import QaSettings
from rise_ray.qa.splits import Sides
from rise_ray.recordings.manifest import Manifest
from rise_ray.storage.run_directory import RunDirectory
from tests.qa.offered import offered_clips
from tests.qa.stage import scene_of, tracks_of


def _first_choices(body):
    """A reply that fits the request's schema: each first option, and null for the rest."""
    fields = body["response_format"]["json_schema"]["schema"]["properties"]
    return json.dumps({key: field["anyOf"][0].get("enum", [None])[0] for key, field in fields.items()})


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            server.calls.append((time.monotonic(), self.headers, body))
            step, server.busy = server.script.pop(0) if server.script else server.reply(body), server.busy + 1
            server.busiest = max(server.busiest, server.busy)
        time.sleep(server.delay)
        with server.lock:
            server.busy -= 1
        if step is None:
            return
        good = 200, {}, json.dumps({"choices": [{"message": {"content": step}}]})
        status, headers, content = good if isinstance(step, str) else step
        self.send_response(status)
        for name, value in ({"Content-Type": "application/json", "Content-Length": len(content)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    """Each step of its `script` is a reply's text, (status, headers, body), or None to hang up. Then comes `reply`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as served:
        vars(served).update(
            calls=[], script=[], reply=_first_choices, lock=threading.Lock(), busy=0, busiest=0, delay=0
        )
        served.endpoint = Endpoint(url=f"http://127.0.0.1:{served.server_port}/v1", model="scripted", retries=3)
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.shutdown()


def test_retries_honour_retry_after_and_replies_are_cached(server, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not for this host")
    server.script += [(429, {"Retry-After": "1"}, "{}"), (503, {"Retry-After-Ms": "10"}, "{}"), "hello"]
    replies = [Chat(server.endpoint, str(tmp_path)).ask(Request([], "hi", 9)) for _ in range(2)]
    assert [(reply.text, reply.cached) for reply in replies] == [("hello", False), ("hello", True)]
    times, headers, _ = zip(*server.calls, strict=True)
    assert times[1] - times[0] >= 1
    assert {sent["Authorization"] for sent in headers} == {"Bearer none"}


@pytest.mark.parametrize("key", [None, "MY_KEY"])
def test_nothing_that_is_meant_for_openai_reaches_an_endpoint(server, tmp_path, monkeypatch, key):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "authorization: Bearer private\n X-Key : private\napi-key:private")
    monkeypatch.setenv("MY_KEY", "mine")
    server.script.append("hello")
    assert Chat(server.endpoint.model_copy(update={"api_key_env": key}), str(tmp_path)).ask(Request([], "hi", 9)).text
    ((_, headers, _),) = server.calls
    assert "private" not in str(headers)
    assert headers.get_all("Authorization") == ["Bearer mine" if key else "Bearer none"]


def test_a_reply_that_is_cut_says_so_from_the_cache_too(server, tmp_path):
    cut = 200, {}, json.dumps({"choices": [{"message": {"content": "[1,"}, "finish_reason": "length"}]})
    server.script += [cut, cut, "whole"]
    chat, request = Chat(server.endpoint, str(tmp_path)), Request([], "hi", 9)
    assert "cut at its limit" in chat.ask(replace(request, is_valid=lambda _: False)).failure
    assert [chat.ask(request) for _ in range(2)] == [Reply("[1,", cut=True), Reply("[1,", cached=True, cut=True)]
    assert chat.ask(replace(request, max_tokens=99)) == Reply("whole")


@pytest.mark.parametrize(
    ("name", "answer", "kept"),
    [
        ("vehicles", [], True),
        ("vehicles", [[1, 1, 9, 9]], True),
        ("vehicles", [[1, 1, 9, 9], [300, 300, 100, 100]], False),
        ("future_boxes", [[1, 1, 9, 9], [1, 1, 9, 9], [1, 9, 9, 9]], False),
        ("interacting_pairs", [[[1, 1, 9, 9]], [[1, 1, 9, 9], [9, 1, 1, 9]]], False),
        ("stop_lines", [[300, 300, 100, 300]], True),
        ("stop_lines", [[300, 300, 300, 300]], False),
    ],
)
def test_an_inside_out_box_is_no_answer(name, answer, kept):
    draft = Draft("sample", next(kind for kind in BUILT_IN if kind.name == name), ((0, 0, 500, 500),), None)
    settled, _ = Consultation(scene_of(tracks_of()), [draft]).settle(json.dumps({"q0": answer}), trust_model=True)
    assert [draft.answer for draft in settled] == [answer] * kept


@pytest.mark.parametrize("step", [None, "", "prose", (500, {}, "{}"), (200, {}, "<html>"), (200, {}, "{}")])
def test_a_failure_is_reported_and_not_cached(server, tmp_path, step):
    server.script += [step, "{}"]
    chat, request = Chat(server.endpoint.model_copy(update={"retries": 0}), str(tmp_path)), Request([], "hi", 9)
    assert chat.ask(replace(request, is_valid=lambda text: text == "{}")).failure
    assert chat.ask(request).text == "{}"


def test_a_server_that_is_down_is_soon_left_alone_but_the_cache_still_answers(server, tmp_path):
    server.reply = lambda _: None
    server.script += ["first", None, "third"]
    chat = Chat(server.endpoint.model_copy(update={"retries": 0, "concurrency": 1}), str(tmp_path))
    replies = list(chat.ask_all(Request([], str(number % 20), 9) for number in range(21)))
    assert [reply.text for reply in replies if not reply.failure] == ["first", "third", "first"]
    assert len(server.calls) == 5


def test_an_empty_file_in_the_cache_is_asked_again(server, tmp_path):
    server.script += ["first", "second"]
    Chat(server.endpoint, str(tmp_path)).ask(Request([], "hi", 9))
    next(tmp_path.glob("*/*.json")).write_text("")
    assert Chat(server.endpoint, str(tmp_path)).ask(Request([], "hi", 9)) == Reply("second")


def test_a_wrong_key_stops_everything(server, tmp_path):
    server.script.append((401, {}, "{}"))
    with pytest.raises(InputError, match="status 401"):
        Chat(server.endpoint, str(tmp_path)).ask(Request([], "hi", 9))


def test_concurrency_is_bounded_and_order_is_kept(server, tmp_path):
    server.reply, server.delay = lambda body: body["messages"][0]["content"][0]["text"], 0.05
    chat = Chat(server.endpoint.model_copy(update={"concurrency": 3}), str(tmp_path))
    assert [int(reply.text) for reply in chat.ask_all(Request([], str(n), 9) for n in range(12))] == list(range(12))
    assert 1 < server.busiest <= 3


def _questions(folder):
    return {question.id: question for clip in offered_clips(str(folder)) for question in clip.questions}


def test_the_oracle_adds_its_types_and_flags_disagreements(server, filmed, build, tmp_path):
    scene = filmed["tee"]
    site, corner = scene.footage.intersection, [[(0, 0), (99, 0), (99, 99), (0, 99)]]
    site = site.model_copy(update={"cameras": [c.model_copy(update={"private": corner}) for c in site.cameras]})
    scene = replace(scene, footage=replace(scene.footage, intersection=site))
    (note,) = check_inputs(Manifest(intersections=[site]), QaSettings(oracle=server.endpoint))
    assert "at most 2 calls" in note
    build(scene, tmp_path / "alone")
    part = build(scene, tmp_path / "both", oracle=server.endpoint)
    alone, both = _questions(tmp_path / "alone"), _questions(tmp_path / "both")
    assert alone.items() <= both.items()
    assert {(q.type, q.options[q.answer]) for key, q in both.items() if key not in alone} <= {
        ("weather", "dry and clear"),
        ("light", "daylight"),
    }
    assert len(both) > len(alone)
    states = {q.id: q.options[q.answer] for q in alone.values() if q.type == "motion_state"}
    flagged = {flag.id: (flag.geometry, flag.model) for flag in part.flags if flag.type == "motion_state"}
    assert flagged == {key: ("moving", "standing still") for key, state in states.items() if state == "moving"} != {}

    *pictures, text = server.calls[0][2]["messages"][0]["content"]
    assert (len(server.calls), len(pictures)) == (2, 20)
    assert "box and heading by frame" in text["text"]
    last = PIL.Image.open(io.BytesIO(base64.b64decode(pictures[-1]["image_url"]["url"].partition(",")[2])))
    assert np.abs(np.asarray(last, int)[:90, :90] - 128).max() < 3

    run, sides = RunDirectory(str(tmp_path)), Sides(intersections={"tee": "train"})
    index, _ = write_dataset([str(tmp_path / "both")], sides, QaSettings(oracle=server.endpoint), run)
    shown = {key: rival for entry in Sheets.read(run).entries.values() for key, rival in entry.read(run).rivals.items()}
    published = {question.id for clip in read_clips(run.shards, "train") for question in clip.questions}
    assert shown == {flag.id: flag.model for flag in part.flags if flag.id in published} != {}
    assert index.quality.disagreements == len(shown)
    assert f"The two Oracles disagree on {len(shown)} " in (tmp_path / "shards/README.md").read_text()

    assert build(scene, tmp_path / "both", oracle=server.endpoint, answers="model").flags == part.flags
    by_model = _questions(tmp_path / "both").values()
    assert len(server.calls) == 2
    assert {q.options[q.answer] for q in by_model if q.type == "motion_state"} == {"standing still"}
    assert {q.format for q in by_model} == {"choice"}, "it gave null for the rest"


def test_a_reply_outside_the_schema_fails_the_recording_and_only_it_is_repeated(server, filmed, build, tmp_path):
    server.script.append('{"q0": "no such option"}')
    with pytest.raises(OracleError, match=r"1 calls failed.*does not fit the schema"):
        build(filmed["tee"], tmp_path, oracle=server.endpoint)
    server.reply = lambda body: f"<think>[1]</think>Here:\n```json\n{_first_choices(body)}\n```"
    assert build(filmed["tee"], tmp_path, oracle=server.endpoint).samples == 2
    assert len(server.calls) == 3


def test_the_miners_rating_can_decide_a_clip(server, filmed, build, tmp_path):
    scene = next(iter(filmed.values()))
    server.script += [json.dumps({"severity": 0, "risk": risk, "reason": "a cow"}) for risk in (0, 0, 9)]
    scene = replace(scene, tracks=scene.tracks[:0])
    (clip,) = build(scene, tmp_path, miner=server.endpoint.model_copy(update={"concurrency": 1}), min_clips=1).moments
    assert clip.reasons == ["the model's rating: a cow, at 10.0 s"]
    assert [len(body["messages"][0]["content"]) for _, _, body in server.calls] == [5, 5, 5]
