import tarfile

import pytest
from huggingface_hub import constants

from tests.golden import definition
from tests.model_hub import publish_model
from tests.segmentation.conftest import tiny_sam3  # noqa: F401
from tests.vlm.conftest import tiny  # noqa: F401


@pytest.fixture
def hub_directory(tiny_sam3, tiny, tmp_path, monkeypatch):  # noqa: F811
    """An offline hub with the golden run's two models."""
    directory = tmp_path / "hub"
    publish_model(directory, definition.SEGMENTER_NAME, definition.SEGMENTER_COMMIT, tiny_sam3)
    publish_model(directory, definition.MODEL_NAME, definition.MODEL_COMMIT, tiny())
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(directory))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    return directory


@pytest.fixture
def golden_root(hub_directory, tmp_path):
    """A directory with `inputs/`, and the `run/` that release 0.3.0 made of them."""
    root = tmp_path / "golden"
    with tarfile.open(definition.ARCHIVE_PATH) as archive:
        archive.extractall(root, filter="data")
    metadata_path = root / "run/run.json"
    metadata_path.write_text(metadata_path.read_text().replace(definition.RECORDED_ROOT, str(root)))
    return root
