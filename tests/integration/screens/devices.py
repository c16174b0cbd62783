"""The sizes and colour schemes in which each screen is shown."""

DEVICES = {"laptop": (1280, 800, False), "tablet": (820, 1180, True), "phone": (390, 844, True)}
"""Each device's width and height, and whether it has a touch screen."""

NEXT_PAINT = "() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


def each_appearance(page, devices=DEVICES):
    """Show the page as it is on each device, light and then dark, and yield a name such as `phone-dark`."""
    # Playwright sets touch only for a new context, in which the screen would have to be reached again.
    devtools = page.context.new_cdp_session(page)
    for device in devices:
        width, height, touch = DEVICES[device]
        page.set_viewport_size({"width": width, "height": height})
        devtools.send("Emulation.setTouchEmulationEnabled", {"enabled": touch})
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            page.evaluate(NEXT_PAINT)
            assert page.evaluate("matchMedia('(pointer: coarse)').matches") == touch
            yield f"{device}-{scheme}"
