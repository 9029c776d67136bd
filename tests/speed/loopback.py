"""A lean chat server in a process of its own. It times the calls, alike for every client."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager

from aiohttp import web

LABEL = "migraine"


def completion(content):
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": content}}
    usage = {"prompt_tokens": 500, "completion_tokens": 3, "total_tokens": 503}
    reply = {"id": "1", "object": "chat.completion", "created": 0, "model": "mock", "choices": [choice]}
    return json.dumps(reply | {"usage": usage}).encode()


def serve(listener, delay):
    plain, marked = completion(LABEL), completion(json.dumps({"label": LABEL}))  # dspy asks for JSON
    times = []

    async def chat(request):
        start, body = time.perf_counter(), await request.read()
        if delay:
            await asyncio.sleep(delay)
        times.append((start, time.perf_counter()))
        return web.Response(body=marked if b"[[ ## " in body else plain, content_type="application/json")

    async def log(request):
        response = web.json_response(times)
        times.clear()
        return response

    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", chat), web.get("/v1/log", log)])
    web.run_app(app, sock=socket.socket(fileno=listener), print=None, access_log=None)


@contextmanager
def server(delay=0):
    """Yields the address."""
    with socket.create_server(("127.0.0.1", 0), backlog=512) as listener:
        command = [sys.executable, __file__, str(listener.fileno()), str(delay)]
        process = subprocess.Popen(command, pass_fds=[listener.fileno()])
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        finally:
            process.kill()
            process.wait()


def calls_seen(url):
    """When each call since the last look began and ended."""
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/log") as response:
        return json.load(response)


def environment(cache):
    """For a client: an empty cache, no real key, and bytecode kept as on a user's machine."""
    unwanted = ("OPENAI_", "ANTHROPIC_", "PYTHONDONTWRITEBYTECODE")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}
    return kept | {"REPRO_CACHE": str(cache), "OPENAI_API_KEY": "made-up"}


if __name__ == "__main__":
    serve(int(sys.argv[1]), float(sys.argv[2]))
