import io

import numpy as np
import PIL.Image
import pytest

from rise_ray.formats.masks import Mask, encode, read_masks, write_masks
from rise_ray.inputs import InputError
from rise_ray.pipeline.fingerprints import FingerprintStore, HashingPolicy
from rise_ray.segmentation.imported import read_imported
from rise_ray.storage import files
from rise_ray.storage.run_directory import RunDirectory

IDS = np.zeros((6, 8), np.uint8)
IDS[1:3, 1:4], IDS[4:, 5:] = 1, 200


def write(folder, name, pixels, palette=False):
    picture, content = PIL.Image.fromarray(pixels), io.BytesIO()
    if palette:
        picture.putpalette(np.random.default_rng(0).bytes(768))
    picture.save(content, "PNG")
    files.write_bytes(f"{folder}/{name}", content.getvalue())


def expected(*frames, second="car"):
    return [Mask(k, n, name, encode(n == IDS)) for k in frames for n, name in ((1, "car"), (200, second))]


@pytest.mark.parametrize(
    ("pixels", "palette"), [(IDS, True), (IDS, False), (IDS.astype(np.uint16), False), (np.dstack([IDS] * 3), False)]
)
def test_a_folder_of_id_pictures_is_read_in_the_order_of_its_frames(tmp_path, pixels, palette):
    for name in ("10.png", "frame_00009.PNG"):
        write(tmp_path, name, pixels, palette)
    (tmp_path / "._10.png").write_text("left by macOS")
    (tmp_path / "categories.yaml").write_text("default: car")
    (tmp_path / "notes.txt").write_text("not a mask")
    assert list(read_imported(str(tmp_path))) == expected(9, 10)


def test_a_folder_for_each_object_is_read_from_s3_with_its_categories(s3):
    write(s3, "masks/001/00003.png", (IDS == 1).view(np.uint8), palette=True)
    write(s3, "masks/200/00003.png", IDS == 200)
    write(s3, "masks/200/00004.png", IDS * 0)
    store = FingerprintStore(RunDirectory(s3), HashingPolicy.ALWAYS)
    before = store.fingerprint_masks("view", f"{s3}/masks")
    files.write_bytes(f"{s3}/masks/categories.json", b'{"200": "Bus", "001": "car"}')
    assert list(read_imported(f"{s3}/masks")) == expected(3, second="bus")
    assert store.fingerprint_masks("view", f"{s3}/masks") != before


def test_an_id_without_a_category_is_refused_with_the_fix(tmp_path):
    write(tmp_path, "0.png", IDS)
    with pytest.raises(InputError, match=r"categories.yaml: is missing.* id 1 \(in 0.png\).*`default: car`"):
        list(read_imported(str(tmp_path)))
    (tmp_path / "categories.yaml").write_text("1: car")
    with pytest.raises(InputError, match=r"lists no category for id 200 .*`200: pedestrian`"):
        list(read_imported(str(tmp_path)))
    (tmp_path / "categories.yaml").write_bytes(b"\xef\xbb\xbfDefault: Pedestrian\r\n001: car\r\n")
    assert list(read_imported(str(tmp_path))) == expected(0, second="pedestrian")


def test_our_own_format_is_read_too(tmp_path):
    write_masks(path := str(tmp_path / "masks.jsonl.gz"), expected(0, 1))
    assert list(read_imported(path)) == expected(0, 1)
    assert list(read_masks(path, {1, 5})) == expected(1)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("01.png", IDS, "'01.png' and '1.png' are the same frame"),
        ("video/001/2.png", IDS, "is not named by a frame number"),
        ("2.png", np.dstack([IDS, IDS * 0, IDS]), "2.png: is in full colour"),
        ("2.png", b"\x89PNG cut short", "2.png: is not a readable PNG"),
        ("categories.yaml", b"1: tractor", "categories.yaml: 1: Input should be 'car'"),
        ("categories.yaml", b"others: car", "'others' is not an id: .*`default: car`"),
        ("categories.yaml", b"1: pedestrian\n001: car", "'001' is given two categories"),
        ("categories.json", b'{"1": "bus"}', "categories.yaml and categories.json both give categories"),
    ],
)
def test_mistakes_are_named(tmp_path, name, content, message):
    write(tmp_path, "1.png", IDS)
    (tmp_path / "categories.yaml").write_text("default: car")
    if isinstance(content, bytes):
        (tmp_path / name).write_bytes(content)
    else:
        write(tmp_path, name, content)
    with pytest.raises(InputError, match=message):
        list(read_imported(str(tmp_path)))


def test_a_folder_without_pictures_is_not_an_empty_road(tmp_path):
    with pytest.raises(InputError, match="holds no PNG files"):
        list(read_imported(str(tmp_path)))
