"""A class of desktops, and its tiles in Overview."""

from playwright.sync_api import expect

ADDRESS = "/#overview?view=thumbnails&selector=vdi-operator.dev%2Froster%3Dcs101"


def enrol(scene, name, phase="Running", roster="cs101", template="xfce", **spec):
    labels = {"vdi-operator.dev/roster": roster}
    session = scene.desktops.create(name, template=template, metadata={"labels": labels}, **spec)
    session.reaches(phase)
    return session


def tile(page, name):
    return page.locator(".thumbnail", has_text=f"{name}@example.com")


def live_tile(page, name):
    """Waits for the tile's picture, and returns its canvas."""
    canvas = tile(page, name).locator("canvas")
    expect(canvas).to_be_visible()
    return canvas
