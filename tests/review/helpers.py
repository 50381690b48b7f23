from contextlib import contextmanager

from playwright.sync_api import expect


@contextmanager
def saving(page):
    """Waits until the page says that the edits made in the block are saved."""
    page.evaluate("document.getElementById('saved').textContent = ''")
    yield
    expect(page.locator("#saved")).to_have_text("Saved")


def on_screen(canvas, point):
    """Where a point of a viewer's picture lies in the window, for `page.mouse`."""
    return canvas.evaluate("(canvas, point) => canvas.viewer.toClientPoint(point)", list(map(float, point)))
