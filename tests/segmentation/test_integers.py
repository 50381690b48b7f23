"""The path of x86 CPUs without bfloat16."""

import copy
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn

from rise_ray.segmentation import detector, integers, outliner, precision
from rise_ray.segmentation.settings import DEFAULT_LABELS

pytestmark = pytest.mark.skipif(not torch.backends.cpu.get_cpu_capability().startswith("AVX"), reason="needs AVX2")

EXTREMES = """
import torch
from rise_ray.segmentation import integers, precision
assert precision.backbone_dtype("cpu") == torch.int8
for layer, shape in ((torch.nn.Linear(64, 32), (40, 64)), (torch.nn.Conv2d(64, 32, 3), (1, 64, 9, 9))):
    model, ones = torch.nn.Sequential(layer).requires_grad_(False), torch.ones(shape)
    layer.weight.fill_(1)
    expected = model(ones)
    integers.use_integers(model, {layer})
    assert model[0] is not layer and torch.allclose(model(ones), expected, rtol=1e-4)
"""


@pytest.mark.parametrize("offset", [-6, 0, 6])
@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: nn.Linear(32, 24), (2, 5, 7, 32)),
        (lambda: nn.Linear(32, 24, bias=False), (3, 32)),
        (lambda: nn.Conv2d(32, 24, 1, bias=False), (2, 32, 9, 11)),
        (lambda: nn.Conv2d(32, 24, 3, stride=2, padding=2, dilation=2), (2, 32, 9, 11)),
    ],
)
def test_a_layer_in_integers_is_close_to_the_one_in_floats(make, shape, offset):
    torch.manual_seed(0)
    floats, values = nn.Sequential(make()).requires_grad_(False), torch.randn(shape) + offset
    floats[0].weight[0] = 0
    integers.use_integers(coarse := copy.deepcopy(floats), set(coarse))
    assert 0 < (coarse(values) - floats(values)).norm() < 0.025 * floats(values).norm()
    assert torch.allclose(coarse(values * 0), floats(values * 0))


def test_rounding_the_weights_does_not_shift_the_mean_output():
    torch.manual_seed(0)
    model, values = nn.Sequential(nn.Conv2d(32, 24, 3)).requires_grad_(False), torch.ones(1, 32, 5, 5)
    expected = model(values)
    integers.use_integers(model, set(model))
    assert torch.allclose(model(values), expected, atol=1e-5)


def test_a_cpu_with_avx2_alone_takes_integers_and_its_largest_products_do_not_overflow():
    held = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}
    subprocess.run([sys.executable, "-c", EXTREMES], env=os.environ | held, check=True)


def test_only_models_that_are_known_to_bear_it_run_in_integers(tiny_detector, tiny_sam2, paint, monkeypatch):
    image, found, logits = paint(0, {(220, 30, 30): (40, 40, 200, 120)}).image, {}, {}
    for dtype in (torch.float32, torch.int8):
        monkeypatch.setattr(precision, "backbone_dtype", lambda _, dtype=dtype: dtype)
        for family in ("detr", "rt_detr"):
            model = detector.Detector(tiny_detector(family), DEFAULT_LABELS | {"kite": "bus"}, "cpu")
            coarse = any(isinstance(layer, integers._Layer) for layer in model._model.modules())
            assert coarse == ((family, dtype) == ("detr", torch.int8))
            found[family, dtype] = np.sort(model.detect(image, 0).scores)
        logits[dtype] = outliner.Outliner(tiny_sam2, "cpu").outline(image, np.array([(40.0, 40, 200, 120)]))[0].logits
    assert np.allclose(found["detr", torch.int8], found["detr", torch.float32], atol=0.05)
    assert 0 < np.linalg.norm(logits[torch.int8] - logits[torch.float32]) < 0.1 * np.linalg.norm(logits[torch.float32])
