"""One tenant takes all that it can, while a quiet one must see no error."""

import contextlib
import json
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from service import Service, call

SETTINGS = {"THREADKEEP_AUTH__KEYS": "busy:busy,quiet:quiet"}
USER = "/v1/users/ada"
HUGE = f"{USER}/sessions/huge"
WIDE = f"{USER}/sessions/wide"
MODEL_SECONDS = 2.0
# What the busy tenant may be told: it gets its answer, or is asked to come back.
SERVED = {200, 201, 503}

# A flood is given the service, stores what it needs, and holds its load while it is entered.
Flood = Callable[[Service], contextlib.AbstractContextManager[None]]


def send(service: Service, tenant: str, method: str, path: str, body: object = None) -> int:
    with contextlib.closing(service.connect()) as connection:
        return call(connection, method, path, body, tenant)


def require(status: int, what: str) -> None:
    if status >= 300:
        raise SystemExit(f"{what} was answered with {status}")


def entry(number: int, size: int) -> dict[str, object]:
    """Its count is given, since counting would take most of the run."""
    message = {"role": ["user", "assistant"][number % 2], "content": "some words " * (size // 11)}
    return {"id": f"m{number}", "tokens": 5, "message": message}


def store(service: Service, tenant: str, path: str, batches: list[list[int]]) -> None:
    number = 0
    for sizes in batches:
        entries = [entry(number + at, size) for at, size in enumerate(sizes)]
        number += len(sizes)
        body = {"entries": entries, "create": True}
        require(send(service, tenant, "POST", f"{path}/messages", body), "an append")


def store_huge(service: Service, path: str = HUGE) -> None:
    """About 200 MB, nearly all of it in the last few messages."""
    store(service, "busy", path, [[100] * 1000] + [[15_000_000]] * 13)


def store_wide(service: Service) -> None:
    """About 200 MB, spread evenly."""
    store(service, "busy", WIDE, [[10_000] * 1000] * 20)


@contextlib.contextmanager
def at_once(service: Service, requests: Sequence[tuple[str, str, object]]) -> Iterator[None]:
    with ThreadPoolExecutor(len(requests)) as pool:
        answers = [pool.submit(send, service, "busy", *request) for request in requests]
        yield
    statuses = Counter(answer.result() for answer in answers)
    print(f"  busy tenant: {dict(statuses)}")
    if not set(statuses) <= SERVED or set(statuses) == {503}:
        raise SystemExit("the busy tenant was not served")


@contextlib.contextmanager
def large_reads(service: Service) -> Iterator[None]:
    store_huge(service)
    store_wide(service)
    ends = ["?limit=100000", "/context?maxMessages=100000", "/messages?limit=1000", "/export"]
    paths = [session + end for session in (HUGE, WIDE) for end in ends]
    with at_once(service, [("GET", path, None) for path in paths] * 4):
        yield


@contextlib.contextmanager
def searches(service: Service) -> Iterator[None]:
    store_huge(service)
    with at_once(service, [("POST", f"{USER}/search", {"query": "words", "limit": 1000})] * 8):
        yield


@contextlib.contextmanager
def forks(service: Service) -> Iterator[None]:
    store_huge(service)
    with at_once(service, [("POST", f"{HUGE}/fork", {})] * 8):
        yield


@contextlib.contextmanager
def rewinds(service: Service) -> Iterator[None]:
    paths = [f"{HUGE}{number}" for number in range(8)]
    store_huge(service)
    for number in range(8):
        fork = {"sessionId": f"huge{number}"}
        require(send(service, "busy", "POST", f"{HUGE}/fork", fork), "a fork")
    rewind = {"entries": [entry(0, 100)], "rewind": True}
    ways = [("POST", "", rewind), ("DELETE", "?from=m1", None), ("DELETE", "?last=1000", None)]
    requests = zip(paths, ways * 3, strict=False)
    with at_once(
        service, [(how, f"{at}/messages{end}", body) for at, (how, end, body) in requests]
    ):
        yield


@contextlib.contextmanager
def stalled(service: Service, heads: list[str], start: bytes = b"") -> Iterator[None]:
    """Clients that send the start of a request, and then neither send nor read."""
    with contextlib.ExitStack() as stack:
        for head in heads:
            client = stack.enter_context(socket.create_connection(("127.0.0.1", service.port)))
            lines = f"{head}\r\nhost: localhost\r\nauthorization: Bearer busy\r\n\r\n"
            client.sendall(lines.encode() + start)
        yield
        time.sleep(5)


@contextlib.contextmanager
def unread_answers(service: Service) -> Iterator[None]:
    store_huge(service)
    ends = ["?limit=100000", "/context", "/export"]
    with stalled(service, [f"GET {HUGE}{end} HTTP/1.1" for end in ends] * 10):
        yield


@contextlib.contextmanager
def slow_download(service: Service) -> Iterator[None]:
    store_huge(service)
    with stalled(service, [f"GET {HUGE}/export HTTP/1.1"]):
        yield
        require(send(service, "busy", "GET", f"{HUGE}/export"), "the same tenant's export")


@contextlib.contextmanager
def stalled_uploads(service: Service) -> Iterator[None]:
    head = f"PUT {HUGE}/messages HTTP/1.1\r\ncontent-length: {16 << 20}"
    with stalled(service, [head] * 2, b'{"messages":[' + b" " * 100_000):
        yield


def chat(count: int) -> list[dict[str, str]]:
    roles = ["user", "assistant"]
    return [{"role": roles[at % 2], "content": f"word{at} " * 100} for at in range(count)]


@contextlib.contextmanager
def imported_chats(service: Service) -> Iterator[None]:
    """Eight long chats await their summaries. Another's must come within two calls' time."""
    lines = [json.dumps({"sessionId": f"c{at}", "messages": chat(1000)}) for at in range(8)]
    require(send(service, "busy", "POST", f"{USER}/import", "\n".join(lines).encode()), "an import")
    for at in range(8):
        require(send(service, "busy", "GET", f"{USER}/sessions/c{at}/context"), "a context")
    yield
    session = f"{USER}/sessions/summarised"
    new = {"sessionId": "summarised", "title": "A", "window": {"maxMessages": 4}}
    require(send(service, "quiet", "POST", f"{USER}/sessions", new), "a create")
    require(send(service, "quiet", "POST", f"{session}/messages", {"messages": chat(8)}), "a write")
    started = time.monotonic()
    with contextlib.closing(service.connect()) as connection:
        while True:
            connection.request("GET", f"{session}?limit=0", None, {"authorization": "Bearer quiet"})
            if json.load(connection.getresponse())["summary"]:
                break
            if time.monotonic() - started > 2 * MODEL_SECONDS + 1:
                raise SystemExit("the quiet tenant's summary did not come in time")
            time.sleep(0.05)
    print(f"  the quiet tenant's summary took {time.monotonic() - started:.1f} s")


FLOODS: dict[str, Flood] = {
    "large-reads": large_reads,
    "searches": searches,
    "forks": forks,
    "rewinds": rewinds,
    "unread-answers": unread_answers,
    "slow-download": slow_download,
    "stalled-uploads": stalled_uploads,
    "imported-chats": imported_chats,
}


class SlowModel(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        time.sleep(MODEL_SECONDS)
        choice = {"message": {"role": "assistant", "content": "Words."}, "finish_reason": "stop"}
        body = json.dumps({"choices": [choice]}).encode()
        with contextlib.suppress(ConnectionError):
            self.send_response(200)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextlib.contextmanager
def settings_for(name: str) -> Iterator[dict[str, str]]:
    if FLOODS[name] is not imported_chats:
        yield SETTINGS
        return
    with ThreadingHTTPServer(("127.0.0.1", 0), SlowModel) as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{model.server_port}/v1"
        yield {**SETTINGS, "THREADKEEP_LLM__BASE_URL": url, "THREADKEEP_LLM__MODEL": "slow"}
        model.shutdown()


def hog(service: Service, name: str) -> bool:
    """Runs one flood. The quiet tenant chats all through it, and reads and writes megabytes."""
    print(f"{name}:", flush=True)
    large, small = f"{USER}/sessions/large", f"{USER}/sessions/small"
    store(service, "quiet", large, [[1_000_000] * 5])
    requests: list[tuple[str, str, object]] = [
        ("PUT", f"{small}/messages", {"messages": chat(2)}),
        ("GET", f"{small}/context", None),
        ("GET", large, None),
        ("GET", f"{large}/export", None),
        ("PUT", f"{large}2/messages", {"entries": [entry(0, 1_000_000)]}),
    ]
    over = threading.Event()

    def stay_quiet() -> tuple[Counter[int], float]:
        statuses: Counter[int] = Counter()
        slowest = 0.0
        while True:
            for request in requests:
                started = time.monotonic()
                statuses[send(service, "quiet", *request)] += 1
                slowest = max(slowest, time.monotonic() - started)
            if over.wait(0.1):
                return statuses, slowest

    with ThreadPoolExecutor(1) as pool:
        try:
            with FLOODS[name](service):
                quiet = pool.submit(stay_quiet)
        finally:
            over.set()
    statuses, slowest = quiet.result()
    peak = service.mebibytes("VmHWM")
    print(f"  quiet tenant: {dict(statuses)}, slowest {slowest:.2f} s; peak {peak} MiB", flush=True)
    return set(statuses) == {200}
