"""A threadkeep to put under stress, with a Redis of its own if asked."""

import argparse
import contextlib
import http.client
import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Service:
    process: subprocess.Popen[bytes]
    port: int
    folder: Path
    redis_port: int | None

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)

    def mebibytes(self, field: str) -> int:
        """A figure of Linux's /proc/PID/status: VmRSS is the memory in use, VmHWM its peak."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) // 1024


def call(
    connection: http.client.HTTPConnection,
    method: str,
    path: str,
    body: object = None,
    key: str = "",
) -> int:
    """The status of one request, whose body is bytes or a value to send as JSON."""
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    connection.request(method, path, data, {"authorization": f"Bearer {key}"} if key else {})
    answer = connection.getresponse()
    while answer.read(1 << 16):
        pass
    return answer.status


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("binary", type=Path, help="a release build of threadkeep")
    parser.add_argument("--store", choices=["sqlite", "redis"], default="sqlite")
    return parser


@contextlib.contextmanager
def running(
    binary: Path,
    store: str,
    wrapper: Sequence[str] = (),
    overrides: Mapping[str, str] | None = None,
) -> Iterator[Service]:
    """The service with its default settings but for `overrides`, run by `wrapper`."""
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:

        def start(command: list[str], port: int, env: dict[str, str]) -> subprocess.Popen[bytes]:
            quiet, env = subprocess.DEVNULL, {"PATH": os.environ["PATH"], **env}
            process = subprocess.Popen(command, cwd=folder, env=env, stdout=quiet, stderr=quiet)
            stack.enter_context(process)
            stack.callback(process.kill)
            while not _listens(port):
                if process.poll() is not None:
                    raise SystemExit(f"{' '.join(command)} did not start")
                time.sleep(0.05)
            return process

        settings, redis_port = dict(overrides or {}), None
        if store == "redis":
            redis_port = _free_port()
            options = ["--bind", "127.0.0.1", "--port", str(redis_port), "--save", ""]
            start(["redis-server", *options], redis_port, {})
            settings["THREADKEEP_STORE__URL"] = f"redis://127.0.0.1:{redis_port}"
        port = _free_port()
        settings["THREADKEEP_LISTEN"] = f"127.0.0.1:{port}"
        process = start([*wrapper, str(binary.resolve())], port, settings)
        yield Service(process, port, Path(folder), redis_port)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
