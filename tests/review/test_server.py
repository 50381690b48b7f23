import http.client
import random
from urllib.parse import urlencode, urlsplit

import cv2
import numpy as np
import psutil
import pytest

from rise_ray.recordings.manifest import read_manifest
from rise_ray.recordings.timeline import Timeline
from tests.pipeline.helpers import rise


def fetch(link, path):
    """Sends the path as it is written."""
    connection = http.client.HTTPConnection(urlsplit(link).netloc)
    connection.request("GET", path)
    response = connection.getresponse()
    return response.status, response.read(), response.headers


@pytest.fixture
def link(asked, serve):
    return serve(asked / "out")


def test_nothing_is_answered_without_the_token(link):
    own = urlsplit(link).path
    assert fetch(link, own)[0] == fetch(link, f"{own}api/workspace")[0] == 200
    for path in ("/", "/index.html", "/main.js", "/api/workspace", own[:-2] + "/", own[:-1] + "x/", f"/?token={own}"):
        assert fetch(link, path)[:2] == (403, b"Open the whole link that rise printed.")
    assert "default-src 'self'" in fetch(link, own)[2]["content-security-policy"]


def test_a_user_whom_the_system_does_not_know_can_open_it(link, monkeypatch):
    for name in ("LOGNAME", "USER", "LNAME", "USERNAME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("os.getuid", lambda: 2_000_000_001)
    assert b'"user":""' in fetch(link, f"{urlsplit(link).path}api/workspace")[1]


def test_it_listens_on_loopback_alone(link):
    port = urlsplit(link).port
    assert {c.laddr.ip for c in psutil.Process().net_connections() if c.laddr.port == port} == {"127.0.0.1"}


def test_no_other_file_is_served(link):
    own = urlsplit(link).path
    for path in ("../app.py", "%2e%2e/app.py", "..%2fapp.py", "/etc/hostname", "docs", "openapi.json"):
        assert fetch(link, own + path)[0] == 404
    query = urlencode({"intersection": "../..", "recording": "r0", "camera": "cam0", "frame": 0})
    status, body, _ = fetch(link, f"{own}api/frame?{query}")
    assert (status, b"no intersection" in body) == (400, True)


@pytest.mark.parametrize("step", [1, 2])
def test_frames_are_right_in_any_order(link, asked, step):
    recording = read_manifest(f"{asked}/inputs/north/manifest.yaml").intersections[0].recordings[0]
    pictures = Timeline.open(recording).views["cam1"].pictures(range(100), (160, 90))
    true = np.array([picture.image for picture in pictures], int)
    for frame in [0, 2, 4, 90, 88, 86, 99, 100, *random.Random(0).sample(range(100), 20)]:
        where = {"intersection": "north", "recording": "r0", "camera": "cam1", "frame": frame}
        status, body, _ = fetch(link, f"{urlsplit(link).path}api/frame?{urlencode(where)}&width=160&step={step}")
        assert status == (204 if frame == 100 else 200)
        if body:
            bgr = cv2.imencode(".jpg", true[frame, ..., ::-1].astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, 85])[1]
            assert body == bgr.tobytes()


def test_a_folder_that_holds_no_run_is_refused(tmp_path):
    result = rise("review", tmp_path)
    assert (result.returncode, "holds no run" in result.stderr, "Traceback" in result.stderr) == (2, True, False)
