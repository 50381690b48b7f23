import os
import shutil
import threading
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright

from rise_ray import api
from rise_ray.review.server import Server
from rise_ray.review.workspace import Workspace
from rise_ray.simulation.scene import write_scene
from rise_ray.simulation.settings import SceneSettings
from tests.pipeline.helpers import SITES, manifests, quick

PATIENCE = 60_000  # milliseconds
expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="session")
def asked(tmp_path_factory):
    """Two short junctions, `north` to train on and `south` held out, taken as far as the shards."""
    root = tmp_path_factory.mktemp("asked")
    for seed, (site, split) in enumerate(zip(SITES, ("train", "test"), strict=True)):
        scene = SceneSettings(id=site, split=split, seed=seed, seconds=10, fps=10, cameras=3, image_size=(640, 360))
        write_scene(scene, str(root / "inputs" / site))
    api.qa(
        manifests(root / "inputs"),
        root / "out",
        quick("windows.seconds=30", "qa.questions_per_sample=20"),
        address="in-process",
    )
    return root


@pytest.fixture
def run(asked, in_process, tmp_path):
    """A copy of that run and its inputs. `again(*sets)` is the next `rise qa`."""
    root = shutil.copytree(asked, tmp_path / "copy")

    def again(*sets):
        settings = quick("windows.seconds=30", "qa.questions_per_sample=20", *sets)
        return api.qa(manifests(root / "inputs"), root / "out", settings)

    again()
    return SimpleNamespace(out=root / "out", inputs=root / "inputs", again=again)


@pytest.fixture
def serve():
    """Starts the app on a run folder or a manifest, and gives its link."""
    started = []

    def start(path):
        server = Server(Workspace(str(path), is_run=not str(path).endswith(".yaml")))
        started.append((server, threading.Thread(target=server.run)))
        started[-1][1].start()
        return server.link

    yield start
    for server, thread in started:
        server.stop()
        thread.join()


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    with sync_playwright() as playwright:
        if not path and not os.path.exists(playwright.chromium.executable_path):
            advice = "needs Chromium: run `apt-get install chromium`, or `.venv/bin/playwright install chromium`"
            (pytest.fail if os.environ.get("CI") else pytest.skip)(advice)
        launched = playwright.chromium.launch(executable_path=path)
        yield launched
        launched.close()


@pytest.fixture
def visit(serve, browser):
    """`visit(link, "tracks", name="Ada")` gives a loaded page in a browser profile of its own.

    The test fails on an error in any page's script, unless it empties that page's `errors`.
    """
    pages = []

    def open_page(link, page_name, name="Ada"):
        page = browser.new_context(viewport={"width": 1440, "height": 900}).new_page()
        page.set_default_timeout(PATIENCE)
        page.errors = []
        page.on("pageerror", lambda error: page.errors.append(error.message))
        page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
        pages.append(page)
        page.goto(f"{link}?page={page_name}")
        page.get_by_label("Your name").fill(name)
        page.keyboard.press("Enter")
        page.wait_for_selector("body[data-ready]")
        return page

    yield open_page
    errors = [error for page in pages for error in page.errors]
    for page in pages:
        page.context.close()
    assert not errors
