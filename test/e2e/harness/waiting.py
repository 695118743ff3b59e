"""Waits for a condition instead of sleeping."""

import os
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# Generous, since it costs nothing unless a test fails.
TIMEOUT = float(os.environ.get("CARDROOM_TIMEOUT", 60))
# Seconds. Left to itself, the API server ends watches and tokens within an hour.
LONGEST_RUN = 7 * 86400


def wait_for(
    what: str,
    probe: Callable[[], T | None],
    timeout: float = TIMEOUT,
    describe: Callable[[], object] | None = None,
) -> T:
    """Returns the first true value of `probe`. On timeout, the error shows `describe()`."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while True:
        value = probe()
        if value:
            return value
        if time.monotonic() > deadline:
            seen = describe() if describe else repr(value)
            raise TimeoutError(f"waited {timeout:g} s for {what}; last seen: {seen}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
