"""Runs the manual's examples, with tiny scenes and a tiny model in place of the presets'."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer.main
import yaml

from rise_ray import cli, config
from rise_ray.formats.priors import Priors
from rise_ray.inputs import parse_yaml, validate
from rise_ray.recordings.manifest import Manifest, View
from tests.pipeline.helpers import ROOT, SITES, quick

PAGES = {page.stem: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
NAMES = "manifest.yaml", "other.yaml"
COMMANDS = typer.main.get_command(cli.app).commands
# These wait for a person, or need S3 or large models. Other tests run their like, and here they are only parsed.
ELSEWHERE = re.compile(r"^(review|calibrate|demo)\b|s3://|model\.name=|P\.jsonl")
COSTLY = re.compile(r"^(train|predict|benchmark)\b|--pilot|^run .*--set|--against|scenes/tee|load_segmenter")


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page].read_text(), re.MULTILINE | re.DOTALL)
    return [(language, text) for language, text in found if language in languages]


def command_lines(text):
    return re.findall(r"^rise (.*)", text.replace("\\\n", ""), re.MULTILINE)


RUNNABLE = [page for page in PAGES if blocks(page, "python") or any(command_lines(t) for _, t in blocks(page, "sh"))]


@pytest.fixture
def desk(inputs, finished, model, in_process, tmp_path, monkeypatch):
    """The folder of a reader who has followed the tutorial."""
    for site, name in zip(SITES, NAMES, strict=True):
        text = (inputs / site / "manifest.yaml").read_text()
        (tmp_path / name).write_text(re.sub(r"[\w.]+\.(mp4|gz|png|yaml|json|csv)\b", rf"{inputs}/{site}/\g<0>", text))
    (tmp_path / "videos").mkdir()
    shutil.copy(inputs / SITES[0] / "cam0.mp4", tmp_path / "videos")
    shutil.copy(inputs / SITES[0] / "truth.parquet", tmp_path)
    (tmp_path / "LICENCE.txt").write_text("Terms")
    settings = quick(model)
    monkeypatch.setattr(config, "_preset", lambda name: settings)
    monkeypatch.chdir(tmp_path)
    shutil.copytree(finished.out, "runs/first")
    assert not cli.app(["qa", *NAMES, "--out", "runs/first"], standalone_mode=False)


def fill_in(manifest):
    """As the reader does with the manifest that `rise init` has written."""
    assert manifest.exists()
    sites = [yaml.safe_load(Path(name).read_text())["intersections"][0] for name in NAMES]
    manifest.write_text(yaml.safe_dump({"intersections": sites}))


@pytest.mark.parametrize("whole", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["quick", "whole"])
@pytest.mark.parametrize("page", RUNNABLE)
def test_examples_run(page, whole, desk):
    for language, text in blocks(page, "sh", "python"):
        if language == "python" and (whole or not COSTLY.search(text)):
            exec(compile(text, f"{page}.md", "exec"), {"__name__": "example"})
        for line in command_lines(text) if language == "sh" else ():
            name, *arguments = shlex.split(line, comments=True)
            given = COMMANDS[name].make_context(name, list(arguments)).params
            config.load_settings(config.Settings(), sets=given.get("sets") or ())
            if not ELSEWHERE.search(line) and (whole or not COSTLY.search(line)):
                assert not cli.app([name, *arguments], standalone_mode=False), line
            if name == "init":
                fill_in(Path(arguments[0], "manifest.yaml"))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "yaml")])
def test_yaml_examples_are_valid(page):
    for _, text in blocks(page, "yaml"):
        data = parse_yaml(text, page)
        if "intersections" in data:
            validate(Manifest, data, page)
        elif list(data) == ["views"]:
            assert [validate(View, view, page) for view in data["views"].values()]
        elif data.keys() <= config.Settings.model_fields.keys():
            config.change(config.Settings(), data, page)
        else:
            validate(Priors, yaml.safe_load(text), page)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r'(?:\]\(|src=")(?!http)([^)"#]*)#?([^)"]*)[)"]', PAGES[page].read_text()):
        target = Path(PAGES[page].parent, path) if path else PAGES[page]
        assert target.exists(), path
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], anchor
