"""Doing a piece of pure Python on another core, which a thread cannot."""

from __future__ import annotations

import json
import os
import sys
import threading
from collections.abc import Callable
from typing import Any


def in_background(work: Callable[[], Any]) -> Callable[[], Any]:
    """Start `work` on things as they are now. The function returned waits for its result, which must be JSON.

    A forked child sees a snapshot for free. Where forking is not safe, the work is done at once instead.
    """
    if sys.platform != "linux" or threading.active_count() > 1:
        result = work()
        return lambda: result
    reading, writing = os.pipe()
    child = os.fork()
    if not child:
        try:
            os.write(writing, json.dumps(work()).encode())
        finally:
            os._exit(0)
    os.close(writing)

    def collect() -> Any:
        with os.fdopen(reading, "rb") as pipe:
            answer = pipe.read()
        os.waitpid(child, 0)
        return json.loads(answer) if answer else None

    return collect
