"""What S3's errors, and its slowness at small requests, do to files, plans and claims."""

import time
from collections import Counter

import av
import numpy as np
import pytest
from botocore.exceptions import EndpointConnectionError
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from s3fs import S3FileSystem

from rise_ray.inputs import InputError
from rise_ray.pipeline.runner.marker_writer import MarkerWriter
from rise_ray.pipeline.threads import map_in_threads
from rise_ray.recordings.video import Video
from rise_ray.storage import completion_markers, files, run_lock, survey
from rise_ray.storage.cache_key import CacheKey
from rise_ray.storage.run_directory import RunDirectory
from rise_ray.storage.run_lock import acquire_run_lock
from tests.pipeline.faulty_s3 import PASSING, faulty


def once(fault, method, skip=0):
    """Fails one request of a method."""
    left = iter([None] * skip + [fault])
    return lambda request: next(left, None) if request.method == method else None


def noise(path, frames, side):
    """A video that does not compress."""
    image = av.VideoFrame.from_ndarray(np.random.default_rng(0).integers(0, 255, (side, side, 3), np.uint8))
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mjpeg", 10, width=side, height=side, pix_fmt="yuvj420p", bit_rate=10**9)
        for frame in (*[image] * frames, None):
            if frame:
                frame.pts = None
            container.mux(stream.encode(frame))
    return path.read_bytes()


@pytest.mark.parametrize("fault", PASSING)
def test_a_passing_fault_is_tried_again(s3, fault):
    with faulty(once(fault, "PUT")) as writes:
        files.write_bytes(f"{s3}/file", b"content")
    with faulty(once(fault, "GET")) as reads:
        assert files.read_bytes(f"{s3}/file") == b"content"
    assert [request.fault for request in writes] == [fault, None]
    assert fault in [request.fault for request in reads]


def test_a_time_out_is_tried_again(s3, monkeypatch):
    monkeypatch.setattr(S3FileSystem, "read_timeout", 0.5)
    hasty = S3FileSystem(skip_instance_cache=True, use_listings_cache=False)
    monkeypatch.setattr(files, "filesystem", lambda path: hasty)
    with faulty(once("time-out", "PUT")) as requests:
        files.write_bytes(f"{s3}/file", b"content")
    assert requests[0].fault == "time-out"
    assert files.read_bytes(f"{s3}/file") == b"content"


@pytest.mark.parametrize("look", [files.exists, files.is_file, files.is_folder, files.stamp, files.listing])
def test_an_error_is_never_taken_for_an_absent_file(s3, look):
    with faulty(lambda request: "denied"), pytest.raises(PermissionError):
        look(f"{s3}/file")


def test_a_listing_that_fails_is_not_an_empty_one(s3):
    files.write_bytes(f"{s3}/frames/1.jpg", b"")
    with faulty(once("denied", "GET", skip=1)), pytest.raises(PermissionError):
        files.matching(f"{s3}/frames/*.jpg")


@pytest.mark.parametrize("megabytes", [0, 51])
def test_a_write_that_fails_leaves_no_file_and_no_parts(s3, megabytes):
    def write():
        with files.create(f"{s3}/file") as file:
            file.write(bytes(1 + (megabytes << 20)))
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        write()
    assert files.listing(s3) == {}
    assert files.filesystem(s3).list_multipart_uploads(s3.removeprefix("s3://")) == []


def test_video_is_read_by_range(s3, tmp_path):
    content = noise(tmp_path / "noise.mp4", 300, 512)
    files.write_bytes(f"{s3}/noise.mp4", content)
    with faulty() as requests:
        video = Video.open(f"{s3}/noise.mp4")
        assert next(video.pictures(np.array([15.0]))).shape == (512, 512, 3)
    assert len(content) > 50 << 20
    assert sum(request.sent for request in requests) < len(content) / 2


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi"])
def test_a_video_whose_read_fails_is_not_taken_for_a_short_one(s3, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(files, "READ_AHEAD", 1 << 16)
    path = f"{s3}/noise.{suffix}"
    files.write_bytes(path, noise(tmp_path / f"noise.{suffix}", 30, 128))

    def read():
        video = Video.open(path)
        return [picture is not None for picture in video.pictures(video.times(0, 9))]

    with faulty() as requests:
        assert read() == [True] * 30
    for skip in range(0, sum(request.method == "GET" for request in requests), 2):
        with faulty(once("denied", "GET", skip)), pytest.raises(PermissionError):
            read()


NAMES = st.lists(st.sampled_from(["a", "a-b", "a.b", "é +"]), min_size=1, max_size=3).map("/".join)


@settings(max_examples=5, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sets(NAMES, min_size=3, max_size=6), st.lists(NAMES, min_size=6, max_size=10))
def test_a_survey_answers_as_the_server_does(s3, monkeypatch, written, asked):
    monkeypatch.setattr(survey, "SPREAD", 2)
    for name in written:
        files.write_bytes(f"{s3}/{name}/file", name.encode())

    def look(path):
        return files.is_folder(path), files.listing(path), files.matching(f"{path}/file"), files.exists(f"{path}/file")

    paths = [f"{s3}/{name}" for name in (*asked, *written)]
    assert map_in_threads(look, paths) == list(map(look, paths))


def test_a_survey_finds_nothing_in_a_bucket_that_is_not_there(s3):
    assert not any(map_in_threads(files.exists, [f"{s3}-gone/{number}.mp4" for number in range(survey.SPREAD)]))


def test_planning_takes_far_fewer_requests_than_there_are_recordings(s3):
    directory = RunDirectory(s3)
    writer = MarkerWriter(directory.markers)
    keys = {f"tracks/site/{number}": CacheKey.from_parts(number=number) for number in range(100)}
    for name in keys:
        files.write_bytes(directory.path(name), b"tracks")
    writer.write_bundle("tracks", [writer.commit(name, key, [directory.path(name)]) for name, key in keys.items()])
    files.remove(directory.path("tracks/site/98"))
    writer.invalidate("tracks/site/99")  # the bundle still holds its old marker
    completion_markers.read_bundle.cache_clear()
    with faulty() as requests:
        markers = map_in_threads(lambda name: directory.markers.read_if_done(name, keys[name]), keys)
    assert [name for name, marker in zip(keys, markers, strict=True) if not marker] == [
        "tracks/site/98",
        "tracks/site/99",
    ]
    assert len(requests) < 60, Counter(request.method for request in requests)


def test_a_claim_whose_answer_is_lost_is_still_its_own(s3):
    with faulty(once("answer lost", "PUT")), acquire_run_lock(RunDirectory(s3)):
        assert files.listing(s3)
    assert not files.listing(s3)


def test_a_run_that_was_cut_off_stops_once_another_has_its_folder(s3, monkeypatch):
    monkeypatch.setattr(run_lock, "HEARTBEAT", 0.05)

    def work():
        with acquire_run_lock(RunDirectory(s3)):
            files.write_bytes(f"{s3}/work/claim", b"process 1 on rival\n")
            time.sleep(60)

    with pytest.raises(ConnectionError, match=r"another took over its folder \(process 1 on rival\)"):
        work()
    assert files.read_bytes(f"{s3}/work/claim") == b"process 1 on rival\n"


def test_a_claim_that_cannot_be_released_hides_no_error(s3, monkeypatch):
    def unreachable(path):
        raise EndpointConnectionError(endpoint_url=path)  # which is no OSError

    monkeypatch.setattr(files, "remove", unreachable)
    with pytest.raises(ZeroDivisionError), acquire_run_lock(RunDirectory(s3)):
        raise ZeroDivisionError


@pytest.mark.parametrize("dead_run", [False, True])
def test_keys_that_may_not_write_are_refused(s3, monkeypatch, dead_run):
    monkeypatch.setattr(run_lock, "LEASE", 0)
    if dead_run:
        files.write_bytes(f"{s3}/work/claim", b"process 1 on dead\n")
    with (
        faulty(lambda request: "denied" if request.method == "PUT" else None),
        pytest.raises(InputError, match="may not be written"),
    ):
        acquire_run_lock(RunDirectory(s3)).__enter__()
