"""Floods a service that may allocate 1 GiB: with 200 bodies of 16 MiB at once, for each kind of
body, and then with each of the ways in which one tenant could take another's share.

Passes if each request gets an answer or a refusal, and others are served all the while.
"""

import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from hogging import FLOODS, hog, settings_for
from service import Service, arguments, call, running

CLIENTS = 200
BODY_BYTES = 16 << 20
MEMORY_CAP = ["prlimit", f"--data={1 << 30}"]


def filled(start: str, unit: str, end: str, size: int = BODY_BYTES - 100) -> str:
    return start + unit * ((size - len(start) - len(end)) // len(unit)) + end


def many_members() -> str:
    members = ",".join(f'"{number:x}":0' for number in range(1_600_000))
    return '{"role":"user","content":"hi",' + members + "}"


TEXT = '{"role":"user","content":"'
PARTS = '{"role":"user","content":['
PART = '{"type":"text","text":"a"}'
# Each makes the inside of a `messages` array.
KINDS: dict[str, Callable[[], str]] = {
    "long-text": lambda: filled(TEXT, r"The quick brown fox.\n", '"}'),
    "one-word": lambda: filled(TEXT, "a", '"}'),
    "many-messages": lambda: ",".join([filled(TEXT, "some words ", '"}', 16_700)] * 1000),
    "too-many-messages": lambda: filled("", "{},", "{}"),
    "small-parts": lambda: filled(PARTS, PART + ",", PART + "]}"),
    "tiny-parts": lambda: filled(PARTS, "0,", "0]}"),
    "tiny-parts-in-many": lambda: ",".join([filled(PARTS, "0,", "0]}", 16_700)] * 1000),
    "escaped-data": lambda: filled(r'{"data":["\u00e9",', "[0],", "0]}"),
    "many-members": many_members,
}
# An import reads its body as a stream, under limits of its own.
ROUTES = {"messages": ("PUT", "sessions/s/messages"), "import": ("POST", "import")}


def upload(service: Service, route: str, client: int, body: bytes) -> int | str:
    method, path = ROUTES[route]
    try:
        return call(service.connect(), method, f"/v1/users/u{client}/{path}", body)
    except OSError as error:
        return type(error).__name__


def flood(service: Service, route: str, kind: str) -> bool:
    body = f'{{"messages":[{KINDS[kind]()}]}}'.encode()
    small: Counter[int] = Counter()
    slowest, chat = 0.0, service.connect()
    turn = {"messages": [{"role": "user", "content": "hi"}], "create": True}
    with ThreadPoolExecutor(CLIENTS) as pool:
        uploads = [pool.submit(upload, service, route, client, body) for client in range(CLIENTS)]
        while not all(upload.done() for upload in uploads):
            started = time.monotonic()
            small[call(chat, "POST", "/v1/users/ada/sessions/chat/messages", turn)] += 1
            slowest = max(slowest, time.monotonic() - started)
            time.sleep(0.02)
    large = Counter(upload.result() for upload in uploads)
    print(
        f"{kind}: large {dict(large)}, small {dict(small)}, slowest small {slowest:.2f} s, "
        f"peak so far {service.mebibytes('VmHWM')} MiB",
        flush=True,
    )
    return set(large) <= {200, 400, 503} and set(small) == {200}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--kind", action="append", choices=KINDS, help="only these bodies")
    parser.add_argument("--route", choices=ROUTES, default="messages")
    parser.add_argument("--flood", action="append", choices=FLOODS, help="only these floods")
    options = parser.parse_args()
    runs_all = not (options.kind or options.flood)
    passed = []
    if kinds := KINDS if runs_all else options.kind:
        with running(options.binary, options.store, MEMORY_CAP) as service:
            passed += [flood(service, options.route, kind) for kind in kinds]
    for name in FLOODS if runs_all else options.flood or []:
        with (
            settings_for(name) as settings,
            running(options.binary, options.store, MEMORY_CAP, settings) as service,
        ):
            passed.append(hog(service, name))
    sys.exit(0 if all(passed) else "failed")


if __name__ == "__main__":
    main()
