"""The Python names that the manual of release 0.3.0 shows. Users' programs depend on each of them."""

import inspect
import pkgutil
from annotationlib import Format

import pytest

DOCUMENTED_PARAMETERS = {
    **dict.fromkeys(
        (f"api:{name}" for name in ("segment", "track", "qa", "run", "pilot")), "manifests out settings address"
    ),
    **dict.fromkeys((f"api:{name}" for name in ("train", "predict", "benchmark", "report")), "folder settings address"),
    "api:score": "folder settings address against",
    "api:status": "folder",
    "api:demo": "out settings address",
    "config:load_settings": "base config sets",
    "formats.codecs:Codec": "",
    "formats.masks:read_masks": "path",
    "inputs:InputError": "",
    "pipeline.export:to_csv": "folder out",
    "pipeline.export:to_llamafactory": "folder out codec",
    "pipeline.export:to_openlabel": "folder out",
    "pipeline.export:to_release": "folder out version licence hide_test_answers",
    "qa.declaration:Fact": "",
    "qa.declaration:ordered": "",
    "qa.declaration:question_type": "",
    "qa.moments:END": "",
    "qa.scenes:Scene": "",
    "recordings.manifest:Manifest.recordings": "",
    "recordings.manifest:read_manifest": "path",
    "recordings.resection:resect": "",
    "recordings.timeline:Timeline.open": "recording",
    "segmentation.region:image_region": "intersection camera",
    "segmentation.segmenter:load_segmenter": "settings device",
    "segmentation.settings:SegmentationSettings": "segmenter",
    "simulation.scene:write_scene": "",
    "simulation.settings:SceneSettings": "layout cameras seconds seed",
    "tracking.recording:track_recording": "",
    "vlm.access:FAMILIES": "",
    "vlm.stream:ShardStream": "",
}


@pytest.mark.parametrize(("name", "parameters"), DOCUMENTED_PARAMETERS.items())
def test_documented_name_keeps_its_path_and_parameters(name, parameters):
    value = pkgutil.resolve_name(f"rise_ray.{name}")
    actual = inspect.signature(value, annotation_format=Format.FORWARDREF).parameters if parameters else ()
    assert set(parameters.split()) <= set(actual)
