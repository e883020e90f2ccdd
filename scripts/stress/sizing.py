"""Measures the bytes that the store takes for each session and for each message."""

import random
import subprocess

from service import Service, arguments, call, running

SESSIONS = 200
MESSAGES = 50
SESSIONS_PER_USER = 10


def stored_bytes(service: Service) -> int:
    if service.redis_port is None:
        # A clean stop folds the write-ahead log into the file.
        service.process.terminate()
        service.process.wait()
        return sum(file.stat().st_size for file in service.folder.glob("data/*"))
    command = ["redis-cli", "-p", str(service.redis_port), "info", "memory"]
    return int(subprocess.check_output(command, text=True).split("used_memory:")[1].split()[0])


def fill(service: Service, sessions: int, messages: int, size: int) -> None:
    """Each message's JSON has `size` bytes."""
    connection, letters = service.connect(), random.Random(1)

    def message(role: str) -> dict[str, str]:
        room = size - len(f'{{"role":"{role}","content":""}}')
        return {"role": role, "content": "".join(letters.choices("etaoinshr  ", k=room))}

    for number in range(sessions):
        path = f"/v1/users/u{number // SESSIONS_PER_USER}/sessions"
        chat = [message(role) for role in ["user", "assistant"] * (messages // 2)]
        status = call(connection, "POST", path, {"sessionId": f"s{number}", "messages": chat})
        if status != 201:
            raise SystemExit(f"a write answered {status}")


def main() -> None:
    options = arguments(__doc__).parse_args()

    def measure(sessions: int, messages: int = 0, size: int = 0) -> int:
        with running(options.binary, options.store) as service:
            fill(service, sessions, messages, size)
            return stored_bytes(service)

    empty = measure(SESSIONS)
    print(f"an empty session: {(measure(2 * SESSIONS) - empty) // SESSIONS} bytes")
    for size in (100, 400, 4000):
        each = (measure(SESSIONS, MESSAGES, size) - empty) // (SESSIONS * MESSAGES)
        print(f"a message of {size} bytes: {each} bytes")


if __name__ == "__main__":
    main()
