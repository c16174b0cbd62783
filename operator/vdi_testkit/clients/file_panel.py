"""Moves files through the viewer as a person does: by dragging them from this machine, and with the Files panel."""

from pathlib import Path

from playwright.sync_api import Download, Locator, Page, expect


class FilePanel:
    def __init__(self, page: Page) -> None:
        self.page = page
        self.panel = page.get_by_role("region", name="Files")
        self.names = self.panel.locator("li .name")
        self.hint = page.locator("#drop-hint")
        self._devtools = page.context.new_cdp_session(page)

    def open(self, *folders: str) -> None:
        """Open the panel, and go down through these folders."""
        if not self.page.locator("#toolbar").is_visible():
            self.press("Toolbar")
        self.press("Files")
        for folder in folders:
            self.press(f"Open {folder}")

    def press(self, label: str) -> None:
        self.page.get_by_role("button", name=label, exact=True).click()

    def notice(self, text: str) -> Locator:
        return self.page.locator(".notice", has_text=text)

    def says(self, text: str) -> None:
        expect(self.notice(text).first).to_be_visible()

    def wait_until_offered(self) -> None:
        """The viewer learns what a desktop offers a moment after it has connected."""
        expect(self.page.locator("#show-files")).to_have_js_property("hidden", False)

    def drag(self, *paths: Path) -> None:
        """Hold files or folders over the page. The browser reads them from the disk, as in a real drag."""
        self._dispatch("dragEnter", paths)
        self._dispatch("dragOver", paths)

    def drop(self, *paths: Path) -> None:
        self.drag(*paths)
        self._dispatch("drop", paths)

    def pick(self, label: str, *paths: Path) -> None:
        with self.page.expect_file_chooser() as chooser:
            self.press(label)
        chooser.value.set_files(paths)

    def download(self, label: str) -> Download:
        with self.page.expect_download() as started:
            self.press(label)
        return started.value

    def limit_uploads(self, bytes_per_second: int | None) -> None:
        """Slow the page's uploads down, also those that are under way. None lifts the limit."""
        conditions = {"offline": False, "latency": 0, "downloadThroughput": -1}
        self._devtools.send("Network.enable")
        self._devtools.send(
            "Network.emulateNetworkConditions", conditions | {"uploadThroughput": bytes_per_second or -1}
        )

    def _dispatch(self, kind: str, paths: tuple[Path, ...]) -> None:
        data = {"items": [], "files": [str(path) for path in paths], "dragOperationsMask": 1}
        self._devtools.send("Input.dispatchDragEvent", {"type": kind, "x": 40, "y": 300, "data": data})
