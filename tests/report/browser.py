"""Headless Chromium, driven through its DevTools pipe."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager

FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--remote-debugging-pipe", "--window-size=1400,1000"),
]


class Page:
    def __init__(self, process):
        self._process, self._serial, self._unread, self._session = process, 0, b"", {}
        self.events = []
        target = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.send(f"{domain}.enable")

    def send(self, method, **params):
        self._serial += 1
        message = {"id": self._serial, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        while (reply := self._receive()).get("id") != self._serial:
            pass
        return reply["result"]

    def _receive(self):
        while b"\0" not in self._unread:
            chunk = self._process.stdout.read1()
            assert chunk, "the browser has ended"
            self._unread += chunk
        text, _, self._unread = self._unread.partition(b"\0")
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def seen(self, *methods):
        return [event["params"] for event in self.events if event["method"] in methods]

    def open(self, file):
        self.events.clear()
        self.send("Page.navigate", url=file.as_uri())
        while not self.seen("Page.loadEventFired"):
            self._receive()

    def evaluate(self, expression):
        reply = self.send("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def click(self, element):
        """With the mouse, on the middle of the element that this expression gives."""
        self.evaluate(f"{element}.scrollIntoView({{block: 'center'}})")
        box = self.evaluate(f"{element}.getBoundingClientRect().toJSON()")
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        for kind in ("mousePressed", "mouseReleased"):
            self.send("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)


@contextmanager
def browser(program, profile):
    flags = [*FLAGS, f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]
    # It reads commands from descriptor 3 and answers on 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", program, *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0) as process:
        try:
            yield Page(process)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
