"""The model Oracle's requests, put to `transformers serve` with a tiny model whose weights are random."""

import os
import socket
import subprocess
import sys
import time

import pytest

from rise_ray.chat import Endpoint
from rise_ray.qa.build import OracleError
from tests.vlm.tiny import write_model


@pytest.fixture
def endpoint(tmp_path):
    model = write_model(tmp_path / "model", "internvl")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", model, "--device", "cpu"]
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    with subprocess.Popen([*command, "--host", "127.0.0.1", "--port", str(port)], env=offline) as server:
        try:
            while server.poll() is None and not _listens(port):
                time.sleep(0.1)
            yield Endpoint(url=f"http://127.0.0.1:{port}/v1", model=model, retries=0, body='{"max_tokens": 12}')
        finally:
            server.kill()


def _listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def test_a_real_server_takes_the_twenty_frames_and_its_babble_is_refused(endpoint, filmed, build, tmp_path):
    scene = filmed["tee"]
    with pytest.raises(OracleError, match="the reply was cut at its limit of tokens: '"):
        build(scene, tmp_path / "part", oracle=endpoint, types=["weather"])
