"""The servers that the tests and the benchmark run on loopback."""

import http.client
import json
import os
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextmanager
def service(**settings: str) -> Iterator[str]:
    """Runs the binary at $THREADKEEP_BIN in an empty directory, and gives its URL."""
    port = free_port()
    environment = {f"THREADKEEP_{name}": value for name, value in settings.items()}
    environment["THREADKEEP_LISTEN"] = f"127.0.0.1:{port}"
    binary = os.path.abspath(os.environ["THREADKEEP_BIN"])
    with (
        tempfile.TemporaryDirectory() as home,
        subprocess.Popen([binary], env=environment, cwd=home) as process,
    ):
        try:
            while not _listens(port):
                assert process.poll() is None, "the service stopped before it listened"
                time.sleep(0.02)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Scripted(ThreadingHTTPServer):
    """Answers with `answer`: a status, a body and any headers, or `None` to hang up."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if answer := self.server.answer(self, body):
            status, content, *headers = answer
            self.send_response(status)
            for header in headers:
                self.send_header(*header)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond

    def log_message(self, *_):
        pass


class Proxy(Scripted):
    """Stands before the service, and spoils one request for each of its `faults`.

    A fault is `None`; "lose", which loses the service's answer; or an answer to give instead.
    """

    def __init__(self, upstream):
        super().__init__()
        self.upstream = upstream.removeprefix("http://")
        self.faults = []
        self.seen = []

    def answer(self, request, body):
        self.seen.append((request.command, request.path))
        fault = self.faults.pop(0) if self.faults else None
        if isinstance(fault, tuple):
            return fault
        upstream = http.client.HTTPConnection(self.upstream)
        upstream.request(request.command, request.path, body, dict(request.headers))
        response = upstream.getresponse()
        answer = response.status, response.read()
        upstream.close()
        return None if fault else answer


class Model(Scripted):
    """A model that calls `get_weather` when asked "Weather in X?", then repeats the result.

    Like the Responses API, it refuses a prompt with a repeated or unfit id, or an unpaired call.
    """

    def __init__(self):
        super().__init__()
        self.prompts = []

    def answer(self, request, body):
        if request.path.endswith("/chat/completions"):
            self.prompts.append(json.loads(body)["messages"])
            message = {"role": "assistant", "content": "They spoke of the weather."}
            choice = {"index": 0, "message": message, "finish_reason": "stop"}
            return 200, json.dumps({"id": "c", "choices": [choice]}).encode()
        items = json.loads(body)["input"]
        self.prompts.append(items)
        if refusal := _refusal(items):
            return 400, json.dumps({"error": {"message": refusal}}).encode()
        output = _reply(items[-1], len(self.prompts))
        return 200, json.dumps({"id": "resp", "object": "response", "output": output}).encode()


def _refusal(items):
    ids = [item["id"] for item in items if "id" in item]
    calls, results = (
        [item["call_id"] for item in items if item.get("type") == kind]
        for kind in ("function_call", "function_call_output")
    )
    if len(set(ids)) < len(ids):
        return f"an id repeats in {ids}"
    if any("call_id" in item and not item.get("id", "fc").startswith("fc") for item in items):
        return f"expected an id that begins with 'fc' in {ids}"
    return calls != results and f"the calls {calls} have the results {results}"


def _reply(last, step):
    if not last.get("content", "").startswith("Weather in "):
        text = {"type": "output_text", "text": last.get("output", "Hi."), "annotations": []}
        message = {"type": "message", "role": "assistant", "status": "completed", "content": [text]}
        return [{"id": f"msg_{step}", **message}]
    city = last["content"].removeprefix("Weather in ").removesuffix("?")
    call = {
        "call_id": f"call_{step}",
        "name": "get_weather",
        "arguments": json.dumps({"city": city}),
    }
    return [
        {"type": "reasoning", "id": f"rs_{step}", "summary": []},
        {"type": "function_call", "id": f"fc_{step}", "status": "completed", **call},
    ]
