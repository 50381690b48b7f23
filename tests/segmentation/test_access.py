import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from rise_ray.inputs import InputError
from rise_ray.segmentation.segmenter import check_access
from rise_ray.segmentation.settings import SegmentationSettings


class GatedHub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(401)
        self.send_header("X-Error-Code", "GatedRepo")
        self.end_headers()


def test_gated_weights_are_refused_without_torch_with_the_steps_and_the_alternative(tmp_path):
    script = """
import sys
from rise_ray.segmentation.segmenter import InputError, SegmentationSettings, check_access
try:
    check_access(SegmentationSettings())
except InputError as error:
    print(error, "torch" in sys.modules)
"""
    with HTTPServer(("127.0.0.1", 0), GatedHub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path), "no_proxy": "127.0.0.1"}
        said = subprocess.check_output([sys.executable, "-c", script], env=os.environ | env, text=True, timeout=60)
        hub.shutdown()
    assert said.startswith("segmentation.sam3: facebook/sam3 is gated")
    assert "hf auth login" in said
    assert said.endswith("--set segmentation.segmenter=open False\n")


@pytest.fixture
def folders(tmp_path):
    detector = {"architectures": ["DetrForObjectDetection"], "id2label": {0: "Car", 1: "tram"}}
    for name, config in {"detector": detector, "sam2": {"model_type": "sam2_video"}}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "config.json").write_text(json.dumps(config))
    return {"segmenter": "open", "detector": str(tmp_path / "detector"), "sam2": str(tmp_path / "sam2")}


def test_the_revision_changes_with_a_folder_of_weights(folders, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = SegmentationSettings(**folders | {"sam2": "sam2"})
    assert settings.sam2 == folders["sam2"]
    before = check_access(settings)
    (tmp_path / "sam2" / "model.safetensors").write_text("new")
    assert check_access(settings) != before


def test_wrong_models_and_labels_are_named(folders, tmp_path):
    for change, message in [
        ({"detector": folders["sam2"]}, "segmentation.detector: .* is not an object detector"),
        ({"sam2": folders["detector"]}, "segmentation.sam2: .* name one of type sam2"),
        ({"segmenter": "sam3", "sam3": folders["sam2"]}, "segmentation.sam3: .* name one of type sam3_video"),
        ({"sam2": str(tmp_path)}, "no readable config.json"),
        ({"sam2": "/no/such/folder"}, "is neither a local directory nor a name"),
        ({"labels": {"car": "car", "trams": "bus"}}, "has no label 'trams': did you mean 'tram'"),
        ({"labels": {"bus": "bus"}}, "has no label 'bus'"),
    ]:
        with pytest.raises(InputError, match=message):
            check_access(SegmentationSettings(**folders | change))
