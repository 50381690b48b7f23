"""A short simulated junction, and the app's requests without a browser."""

import shutil
import uuid
from functools import cache
from pathlib import Path

import numpy as np
from fastapi.testclient import TestClient

from rise_ray.recordings.manifest import read_manifest
from rise_ray.review.app import create_app
from rise_ray.review.workspace import Workspace
from rise_ray.simulation.scene import write_scene
from rise_ray.simulation.settings import SceneSettings
from tests.pipeline.helpers import edited

SITE = "junction"
UTM = np.array([513_000, 5_403_000, 250])
POINTS = np.array([(x + y / 7, y - x / 9, 0) for x in (-14, -5, 4, 13) for y in (-13, 0, 13)])


@cache
def _scene(base, mount):
    settings = SceneSettings(seconds=1, fps=5, cameras=3, image_size=(640, 360), mount=mount, faults=0, vulnerable=0)
    return Path(write_scene(settings, str(base / f"site-{mount}"))).parent


def scene(tmp_path_factory, mount="corners"):
    """The manifest of a new copy."""
    folder = tmp_path_factory.mktemp("site") / "inputs"
    return shutil.copytree(_scene(tmp_path_factory.getbasetemp(), mount), folder) / "manifest.yaml"


def uncalibrate(manifest, cameras=slice(None)):
    """Makes it a new site's manifest, or takes out some cameras' calibration. Returns the true cameras."""
    true = {camera.id: camera.calibration() for camera in read_manifest(str(manifest)).intersections[0].cameras}
    with edited(manifest) as site:
        site["cameras"][cameras] = [{key: c[key] for key in ("id", "image_size")} for c in site["cameras"][cameras]]
        for key in ("region", "priors") if cameras == slice(None) else ():
            del site[key]
    return true


class Person:
    """One page of the app. Its edits follow the state that it last looked at."""

    def __init__(self, path, page, name="Ada", site=SITE):
        workspace = Workspace(str(path), is_run=".yaml" not in str(path))
        self.client, self.page, self.name = TestClient(create_app(workspace)), page, name
        self.parameters = {"intersection": site, "recording": "r0"}
        self.look()

    def look(self):
        self.state = self.client.get(f"/api/{self.page}", params=self.parameters).json()
        return self.state

    def post(self, path, body=None, **parameters):
        return self.client.post(f"/api/{path}", params=self.parameters | parameters, json=body)

    def send(self, **content):
        self.last = uuid.uuid4().hex
        return self.post(self.page, {"id": self.last, "author": self.name, "after": self.state["heads"], **content})

    def save(self, entries):
        self.state = (reply := self.send(body={"entries": entries})).json()
        assert reply.status_code == 200, self.state
        return self.state

    def undo(self):
        self.state = self.send(undoes=self.last).json()
