"""Milliseconds from a key press on the Tracks page until four 1080p views have painted the next frame, in Chromium.

Name a run folder, or it tracks ten seconds of a junction first. The server is `rise review` in a process of its own.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from _scenes import SHARED
from playwright.sync_api import sync_playwright

from rise_ray import api
from rise_ray.config import load_settings
from rise_ray.recordings.manifest import read_manifest
from rise_ray.simulation.scene import write_scene
from rise_ray.simulation.settings import SceneSettings

SECONDS, STEPS = 10, 20
PAUSE = 250  # milliseconds between presses: as fast as someone who looks at each frame

# Resolves after the browser has rendered the animation frame in which the last view drew `frame`.
WATCH = """frame => {
  const views = [...document.querySelectorAll("canvas[data-camera]")];
  window.painted = new Promise((resolve) => {
    let pressed;
    addEventListener("keydown", (event) => (pressed = event.timeStamp), { once: true, capture: true });
    const observer = new MutationObserver(() => {
      if (!views.every((view) => view.dataset.frame === String(frame))) return;
      observer.disconnect();
      requestAnimationFrame(() => resolve(performance.now() - pressed));
    });
    for (const view of views) observer.observe(view, { attributeFilter: ["data-frame"] });
  });
}"""


def tracked(scratch):
    if SHARED.is_dir():
        manifest = read_manifest(str(SHARED / "masts/manifest.yaml")).model_dump(mode="json")
        manifest["intersections"][0]["recordings"][0]["end"] = SECONDS
        Path(scratch, "manifest.yaml").write_text(json.dumps(manifest))
    else:
        write_scene(SceneSettings(seconds=SECONDS, image_size=(1920, 1080)), scratch)
    api.track(f"{scratch}/manifest.yaml", f"{scratch}/run", load_settings("cpu"))
    return f"{scratch}/run"


def step(page, key, pause):
    frame, times = int(page.locator("canvas[data-camera]").first.get_attribute("data-frame")), []
    for _ in range(STEPS):
        frame += 1 if key == "ArrowRight" else -1
        page.wait_for_timeout(pause)
        page.evaluate(WATCH, frame)
        page.keyboard.press(key)
        times.append(page.evaluate("painted"))
    return {name: round(float(np.percentile(times, at)), 1) for name, at in (("median", 50), ("p90", 90), ("max", 100))}


def measure(link):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(120_000)
        page.add_init_script("localStorage.setItem('author', 'benchmark')")
        page.goto(f"{link}?page=tracks")
        page.wait_for_selector("canvas[data-frame]")
        sizes = page.evaluate("[...document.querySelectorAll('canvas[data-camera]')].map((view) => view.viewer.size)")
        assert sizes == [[1920, 1080]] * 4, f"the first recording's views are {sizes}"
        page.wait_for_timeout(1000)
        found = {"next": step(page, "ArrowRight", PAUSE), "next_without_pause": step(page, "ArrowRight", 0)}
        found["previous"] = step(page, "ArrowLeft", PAUSE)
        for view in page.locator("canvas[data-camera]").all():
            view.evaluate("(canvas) => canvas.viewer.lookAt([960, 540], 3)")
        page.wait_for_timeout(3000)
        found["next_zoomed_to_full_size"] = step(page, "ArrowRight", PAUSE)
        browser.close()
    return found


def main():
    with tempfile.TemporaryDirectory() as scratch:
        command = [Path(sys.executable).with_name("rise"), "review", sys.argv[1] if sys.argv[1:] else tracked(scratch)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                print(json.dumps({"milliseconds": measure(server.stdout.readline().strip())}))
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
