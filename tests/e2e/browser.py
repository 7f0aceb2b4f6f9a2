"""Drives headless Chromium as a user would, over its DevTools pipe."""

import base64
import json
import os
import select
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from harness import TIMEOUT, running

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update",
         "--disable-smooth-scrolling", "--remote-debugging-pipe"]
TWO_FRAMES = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


class Browser:
    """One tab."""

    def __init__(self, commands: IO[bytes], replies: IO[bytes]) -> None:
        self._commands = commands
        self._replies = replies
        self._unread = b""
        self._last_id = 0
        self._session: dict[str, str] = {}
        self._loaded = False
        # Exceptions and errors in the console, which include what the page's policy refused.
        self.errors: list[str] = []
        self.requests: list[str] = []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)

    def _receive(self) -> Any:
        while b"\0" not in self._unread:
            assert select.select([self._replies], [], [], TIMEOUT)[0], "Chromium does not answer"
            more = os.read(self._replies.fileno(), 1 << 20)
            assert more, "Chromium has ended"
            self._unread += more
        text, self._unread = self._unread.split(b"\0", 1)
        message = json.loads(text)
        event, details = message.get("method"), message.get("params")
        if event == "Page.loadEventFired":
            self._loaded = True
        elif event == "Network.requestWillBeSent":
            self.requests.append(details["request"]["url"])
        elif event == "Runtime.exceptionThrown" or (
                event == "Log.entryAdded" and details["entry"]["level"] == "error"):
            self.errors.append(json.dumps(details))
        return message

    def call(self, method: str, **parameters: Any) -> Any:
        self._last_id += 1
        message = {"id": self._last_id, "method": method, "params": parameters, **self._session}
        self._commands.write(json.dumps(message).encode() + b"\0")
        self._commands.flush()
        while (reply := self._receive()).get("id") != self._last_id:
            pass
        assert "error" not in reply, f"{method}: {reply['error']}"
        return reply["result"]

    def evaluate(self, expression: str) -> Any:
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True,
                          awaitPromise=True)
        assert "exceptionDetails" not in reply, f"{expression}: {reply['result']}"
        return reply["result"].get("value")

    def settle(self) -> None:
        self.evaluate(TWO_FRAMES)

    def visit(self, url: str) -> None:
        """Loads afresh, even where only the part after # differs."""
        for address in ("about:blank", url):
            self.requests.clear()
            self._loaded = False
            self.call("Page.navigate", url=address)
            while not self._loaded:
                self._receive()
        self.settle()

    def set_screen(self, width: int = 1280, height: int = 720, ratio: float = 1,
                   theme: str = "light") -> None:
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=ratio, mobile=False)
        self.call("Emulation.setEmulatedMedia",
                  features=[{"name": "prefers-color-scheme", "value": theme}])
        self.settle()

    def of(self, selector: str, expression: str) -> Any:
        """Evaluates `expression` with the selected element as `it`."""
        return self.evaluate(f"(it => {expression})(document.querySelector({selector!r}))")

    def texts(self, selector: str) -> list[str]:
        """The text of the selected elements that are on show, with single spaces."""
        found = self.evaluate(f"[...document.querySelectorAll({selector!r})]"
                              ".filter(it => it.checkVisibility()).map(it => it.innerText)")
        return [" ".join(text.split()) for text in found]

    def bounds(self, selector: str) -> Any:
        return self.of(selector, "it.getBoundingClientRect().toJSON()")

    def hover(self, x: float, y: float) -> None:
        self.call("Input.dispatchMouseEvent", type="mouseMoved", x=x, y=y)

    def click_at(self, x: float, y: float, button: str = "left") -> None:
        for action in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=action, x=x, y=y, button=button,
                      clickCount=1)
        self.settle()

    def click(self, selector: str) -> None:
        box = self.bounds(selector)
        self.click_at(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)

    def press(self, *keys: str) -> None:
        for key in keys:
            self.call("Input.dispatchKeyEvent", type="keyDown", key=key,
                      text=key if len(key) == 1 else "")
            self.call("Input.dispatchKeyEvent", type="keyUp", key=key)
        self.settle()

    def type(self, text: str) -> None:
        self.call("Input.insertText", text=text)

    def choose(self, menu: str, start: str) -> None:
        """Picks the option whose text starts with `start`."""
        self.of(menu, f"{{ it.value = [...it].find(o => o.text.trim().startsWith({start!r})).value;"
                      "it.dispatchEvent(new Event('change')); }")

    def screenshot(self, path: Path) -> None:
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))


@contextmanager
def chromium(program: str, directory: Path) -> Iterator[Browser]:
    flags = [*FLAGS, f"--user-data-dir={directory}"]
    if os.geteuid() == 0:
        flags.append("--no-sandbox")
    # Chromium takes commands on descriptor 3, and replies on 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh", program, *flags]
    with running(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                 stderr=subprocess.DEVNULL) as process:
        yield Browser(process.stdin.buffer, process.stdout.buffer)  # type: ignore[union-attr]
