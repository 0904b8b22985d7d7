"""Headless Chromium on local files, driven through its DevTools protocol over a pair of pipes."""

import base64
import json
import os
import select
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
ABSENT = "needs Chromium (Debian's package chromium), which is not on the PATH"
PATIENCE_SECONDS = 120
FLAGS = [
    "--headless",
    "--no-sandbox",  # It refuses to run as root otherwise.
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-extensions",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-first-run",
    "--remote-debugging-pipe",
]
KEY_CODES = {"Enter": 13, "Escape": 27, "ArrowDown": 40, "/": 191}


class Browser:
    """One tab. Clicks and keys are real input events, so a covered element cannot be clicked."""

    def __init__(self, width: int = 1400, height: int = 860) -> None:
        assert CHROMIUM, ABSENT
        self.profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        # The protocol is on descriptors 3 and 4.
        shell = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"]
        self.process = subprocess.Popen(
            [*shell, CHROMIUM, *FLAGS, f"--user-data-dir={self.profile.name}", "about:blank"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.received = b""
        self.calls = 0
        self.events: list[dict[str, Any]] = []
        self.session: dict[str, str] = {}
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in "Page", "Runtime", "Log", "Network":
            self.call(f"{domain}.enable")
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def close(self) -> None:
        """It ends when its pipe closes."""
        try:
            self.process.communicate(timeout=PATIENCE_SECONDS)
        finally:
            self.process.kill()
            self.profile.cleanup()

    def receive(self) -> dict[str, Any]:
        assert self.process.stdout
        while b"\0" not in self.received:
            assert select.select([self.process.stdout], [], [], PATIENCE_SECONDS)[0], "no answer"
            more = os.read(self.process.stdout.fileno(), 1 << 20)
            assert more, "Chromium has ended"
            self.received += more
        text, self.received = self.received.split(b"\0", 1)
        message: dict[str, Any] = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method: str, **params: Any) -> Any:
        assert self.process.stdin
        self.calls += 1
        request = {"id": self.calls, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        self.process.stdin.flush()
        while (message := self.receive()).get("id") != self.calls:
            pass
        assert "error" not in message, message
        return message["result"]

    def seen(self, method: str) -> list[Any]:
        return [event["params"] for event in self.events if event["method"] == method]

    def open(self, page: Path, fragment: str = "") -> float:
        """Returns the seconds until the page has been painted."""
        for url in "about:blank", page.resolve().as_uri() + fragment:
            self.events.clear()
            self.call("Page.navigate", url=url)
            while not self.seen("Page.loadEventFired"):
                self.receive()
        painted = "requestAnimationFrame(() => setTimeout(() => done(performance.now())))"
        return float(self.evaluate(f"new Promise(done => {painted})")) / 1000

    def errors(self) -> list[Any]:
        """Since the page was opened: exceptions, complaints, dialogs and further loads."""
        self.evaluate("0")
        kinds = "Runtime.exceptionThrown", "Log.entryAdded", "Page.javascriptDialogOpening"
        loads = self.seen("Network.requestWillBeSent")
        return [event for kind in kinds for event in self.seen(kind)] + loads[1:]

    def evaluate(self, code: str) -> Any:
        answer = self.call(
            "Runtime.evaluate", expression=code, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def each(self, selector: str, expression: str) -> Any:
        """The expression for each element `e` that matches and is not hidden."""
        matches = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{matches}.filter(e => e.checkVisibility()).map(e => {expression})")

    def texts(self, selector: str) -> list[str]:
        return list(self.each(selector, "e.innerText ?? e.textContent"))

    def text(self, selector: str) -> str:
        (text,) = self.texts(selector)
        return text

    def boxes(self, selector: str) -> list[dict[str, float]]:
        return list(self.each(selector, "e.getBoundingClientRect().toJSON()"))

    def mouse(self, kind: str, x: float, y: float, **more: Any) -> None:
        self.call("Input.dispatchMouseEvent", type=f"mouse{kind}", x=x, y=y, **more)

    def drag(self, x: float, y: float, dx: float = 0, dy: float = 0) -> None:
        self.mouse("Pressed", x, y, button="left", clickCount=1)
        if dx or dy:
            self.mouse("Moved", x + dx, y + dy, button="left")
        self.mouse("Released", x + dx, y + dy, button="left", clickCount=1)

    def click(self, selector: str, text: str = "") -> None:
        """On the middle of the first element that matches and contains the text."""
        texts = self.texts(selector)
        matches = [i for i, found in enumerate(texts) if text in found]
        assert matches, f"no {selector} has {text!r}: {texts[:20]}"
        box = self.boxes(selector)[matches[0]]
        self.drag(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)

    def press(self, key: str) -> None:
        for kind in "rawKeyDown", "keyUp":
            code = KEY_CODES[key]
            self.call("Input.dispatchKeyEvent", type=kind, key=key, windowsVirtualKeyCode=code)

    def type(self, text: str) -> None:
        self.call("Input.insertText", text=text)

    def screenshot(self, path: Path) -> None:
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))
