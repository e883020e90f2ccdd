"""Holds a steady mix of writes, reads, searches, deletes and expiry, and watches memory.

Passes if every answer is the expected one, and the last quarter's mean memory is within 5% of the
third's. Every session and user is new, so anything kept for each of them would show.
"""

import itertools
import random
import statistics
import sys
import time
from collections import deque
from collections.abc import Iterator

from service import arguments, call, running

Request = tuple[str, str, object, int]
OPEN_CHATS = 50
TURNS = 3
# Caches grow until they are full, which at their default sizes would take the whole run.
SMALL_CACHES = ["env", *(f"THREADKEEP_{of}__CACHE_BYTES={8 << 20}" for of in ("STORE", "SEARCH"))]


def chat(number: int, words: random.Random) -> Iterator[Request]:
    def message(role: str) -> dict[str, str]:
        text = " ".join(f"w{word}" for word in words.choices(range(5000), k=400))
        return {"role": role, "content": text}

    user = f"/v1/users/u{number}"
    session = f"{user}/sessions/s{number}"
    first = [{"id": f"m{at}", "message": message("user")} for at in range(8)]
    new = {"sessionId": f"s{number}", "ttlSeconds": 30, "entries": first}
    yield "POST", f"{user}/sessions", new, 201
    for _ in range(TURNS):
        yield "POST", f"{session}/messages", {"messages": [message("user")], "context": {}}, 200
        yield "POST", f"{session}/messages", {"messages": [message("assistant")]}, 200
        yield "GET", session, None, 200
    yield "PATCH", f"{session}/messages/m0", {"message": message("user")}, 200
    yield "DELETE", f"{session}/messages?last=1", None, 200
    yield "PATCH", session, {"title": f"chat {number}"}, 200
    yield "GET", f"{session}/context", None, 200
    yield "GET", f"{user}/sessions", None, 200
    yield "POST", f"{user}/memories", {"text": message("user")["content"]}, 201
    yield "POST", f"{user}/search", {"query": "w1 w2 w3"}, 200
    # The others are left to expire.
    if number % 4 == 0:
        yield "DELETE", session, None, 204
        yield "GET", session, None, 404


def requests() -> Iterator[Request]:
    words = random.Random(1)
    chats = (chat(number, words) for number in itertools.count())
    turns = deque(itertools.islice(chats, OPEN_CHATS))
    while True:
        if request := next(turns[0], None):
            turns.rotate()
            yield request
        else:
            turns[0] = next(chats)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--rate", type=int, default=200, help="requests a second, at most")
    options = parser.parse_args()
    samples: list[int] = []
    with running(options.binary, options.store, SMALL_CACHES) as service:
        connection, started = service.connect(), time.monotonic()
        for sent, (method, path, body, expected) in enumerate(requests()):
            if (status := call(connection, method, path, body)) != expected:
                sys.exit(f"{method} {path} answered {status}")
            elapsed = time.monotonic() - started
            if elapsed > len(samples):
                samples.append(service.mebibytes("VmRSS"))
                if len(samples) % 60 == 0:
                    print(f"{elapsed:4.0f} s  {sent} requests  {samples[-1]} MiB", flush=True)
            if elapsed > options.seconds:
                break
            time.sleep(max(0, sent / options.rate - elapsed))
    quarter = len(samples) // 4
    means = [statistics.mean(samples[at * quarter : (at + 1) * quarter]) for at in range(4)]
    print("mean MiB by quarter:", *(f"{mean:.0f}" for mean in means))
    sys.exit(0 if means[3] <= means[2] * 1.05 else "memory is still growing")


if __name__ == "__main__":
    main()
