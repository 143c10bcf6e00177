"""Scores a stream of events, and leaks while it does: try `hprof run examples/ingest.py`.

Usage: python ingest.py [EVENTS]
"""

import json
import sys
from typing import Any


class Profile:
    def __init__(self, fields: dict[str, Any]) -> None:
        self.name = fields["name"]
        self.bio = fields["bio"]
        self.interests = fields["interests"]


class ProfileCache:
    def __init__(self) -> None:
        self._entries: dict[tuple[int, int], Profile] = {}

    def get(self, event: dict[str, int]) -> Profile:
        # The bug: no two events have the same key, so nothing is ever found, and nothing is ever dropped.
        key = (event["user"], event["time"])
        if key not in self._entries:
            self._entries[key] = load_profile(event["user"])
        return self._entries[key]


def fetch(user: int) -> str:
    """Stands in for a call to a profile service."""
    interests = [f"topic-{user % prime}" for prime in (7, 11, 13)]
    return json.dumps({"name": f"user-{user}", "bio": "Likes long walks. " * 50, "interests": interests})


def load_profile(user: int) -> Profile:
    body = fetch(user)
    return Profile(json.loads(body))


CACHE = ProfileCache()


def main(count: int) -> None:
    events = ({"user": time % 500, "time": time} for time in range(count))
    score = sum(len(CACHE.get(event).interests) for event in events)
    print(f"scored {count:,} events: {score:,}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 120_000)
