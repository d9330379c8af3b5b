"""The process in which one contestant is timed: `python -m trigrad.timing.worker`.

It reads its orders from standard input and answers with one pickle for each job.
"""

from __future__ import annotations

import os
import pickle
import sys
import threading
from time import perf_counter
from typing import IO, Any


def serve() -> None:
    # Whatever the user's code prints must not land among the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    orders = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    sys.path[:], threads, backend_spec, packed_jobs, seconds = pickle.load(orders)
    threading.Thread(target=_exit_with_parent, args=(orders.fileno(),), daemon=True).start()
    if threads and hasattr(os, "sched_setaffinity"):
        # XLA has no setting for its threads, but it counts the cores that it may use.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])

    try:
        start = perf_counter()
        from trigrad.backends import load_backend

        backend = load_backend(*backend_spec)
        _wake(backend)
        _send(answers, perf_counter() - start)
    except Exception as error:
        _send(answers, _described(error))
        return

    from trigrad.timing.jobs import measure

    for packed in packed_jobs:
        try:
            _send(answers, measure(pickle.loads(packed), backend, seconds))
        except Exception as error:
            _send(answers, _described(error))


def _wake(backend: Any) -> None:
    """Starting the device is part of the import, not of whichever job comes first."""
    import numpy as np

    from trigrad.interface import Block

    backend.load(Block(np.zeros((1, 1)), np.zeros(1)), None)


def _exit_with_parent(orders: int) -> None:
    os.read(orders, 1)  # returns once the parent has closed its end, or has died
    os._exit(1)


def _send(answers: IO[bytes], answer: object) -> None:
    pickle.dump(answer, answers)
    answers.flush()


def _described(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]


if __name__ == "__main__":
    serve()
    os._exit(0)  # unloading the libraries would only take time
