"""For bench/: uses a page, and prints the CPU milliseconds of its main thread for each action."""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from browser import Browser, chromium


def use(browser: Browser, page: Path) -> None:
    def busy() -> float:
        metrics = browser.call("Performance.getMetrics")["metrics"]
        return float(next(each["value"] for each in metrics if each["name"] == "TaskDuration"))

    def timed(name: str, action: Callable[[], None]) -> None:
        start = busy()
        action()
        print(name, (busy() - start) * 1000)

    def search() -> None:
        browser.type("^f7")
        browser.settle()

    browser.set_screen()
    browser.call("Performance.enable", timeDomain="threadTicks")
    browser.visit(page.as_uri())
    print("open", busy() * 1000)  # A new document starts the count again.
    box = browser.bounds("#flame .scroller")
    timed("zoom in", lambda: browser.click_at(box["width"] * 0.505, box["top"] + 50))
    assert len(browser.texts("#crumbs button")) > 1
    timed("zoom out", lambda: browser.press("Escape"))
    browser.press("/")
    timed("search", search)
    assert "%" in browser.texts("#matched")[0]
    timed("invert", lambda: browser.click("#tab-inverted"))
    timed("the table", lambda: browser.click("#tab-functions"))
    assert not browser.errors, browser.errors


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        with chromium("chromium", Path(directory)) as started:
            use(started, Path(sys.argv[1]).resolve())
