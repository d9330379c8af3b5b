"""Timing each contestant in a process of its own, so that no idle thread pool slows the next."""

from __future__ import annotations

import os
import pickle
import queue
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Any, NamedTuple

import cloudpickle
import psutil

from trigrad.errors import InputError
from trigrad.timing.jobs import Job, Timing

_THREAD_SETTINGS = ("OMP", "OPENBLAS", "MKL", "BLIS")
_LOOK_EVERY = 0.01  # seconds between readings of the worker's memory
_TIME_TO_IMPORT = 120


class Conditions(NamedTuple):
    seconds: float = 0.3  # of warm samples for each job
    timeout: float = 120  # for each job
    threads: int | None = None


class _Lost(Exception):
    """The worker crashed or hung."""


def time_jobs(
    backend: tuple[str, str, str], jobs: Sequence[Job], conditions: Conditions
) -> Iterator[Timing]:
    """One timing for each job, on the backend (name, device, dtype). Failures are timings too."""
    waiting = [_packed(job) for job in jobs]
    while waiting:
        with _Worker.start(backend, waiting, conditions) as worker:
            try:
                imported = worker.answer(_TIME_TO_IMPORT)
            except _Lost as loss:
                imported = str(loss)
            if isinstance(imported, str):
                yield from (Timing(failure=imported) for _ in waiting)
                return
            while waiting:
                waiting = waiting[1:]
                try:
                    answer = worker.answer(conditions.timeout)
                except _Lost as loss:
                    yield Timing(imported, failure=str(loss))
                    break  # the jobs that remain get a new process
                timing = Timing(failure=answer) if isinstance(answer, str) else answer
                timing.imported, timing.peak_memory = imported, worker.peak_memory or None
                yield timing


def _packed(job: Job) -> bytes:
    try:
        packed: bytes = cloudpickle.dumps(job)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise InputError(
            f"The work cannot be sent to another process for timing: {error}"
        ) from error
    return packed


class _Worker:
    def __init__(self, process: subprocess.Popen[bytes], complaints: IO[bytes]) -> None:
        self._process, self._complaints = process, complaints
        self._watched = psutil.Process(process.pid)
        self._answers: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.peak_memory = 0

    @classmethod
    @contextmanager
    def start(
        cls, backend: tuple[str, str, str], jobs: list[bytes], conditions: Conditions
    ) -> Iterator[_Worker]:
        environment = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", **os.environ, "MPLBACKEND": "agg"}
        environment["JAX_ENABLE_COMPILATION_CACHE"] = "false"  # a first call has to be a first call
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
        if conditions.threads:
            environment |= {f"{n}_NUM_THREADS": str(conditions.threads) for n in _THREAD_SETTINGS}
        command, pipe = [sys.executable, "-P", "-m", "trigrad.timing.worker"], subprocess.PIPE
        with (
            tempfile.TemporaryFile() as complaints,
            subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=complaints, env=environment
            ) as process,
        ):
            worker = cls(process, complaints)
            orders = (sys.path, conditions.threads, tuple(backend), jobs, conditions.seconds)
            talker = threading.Thread(target=worker._converse, args=(orders,), daemon=True)
            talker.start()
            try:
                yield worker
            finally:
                worker._kill()
                talker.join(1)

    def answer(self, timeout: float) -> Any:
        deadline, self.peak_memory = time.monotonic() + timeout, 0
        while time.monotonic() < deadline:
            with suppress(psutil.Error):
                self.peak_memory = max(self.peak_memory, self._watched.memory_info().rss)
            with suppress(queue.Empty):
                if (answer := self._answers.get(timeout=_LOOK_EVERY)) is None:
                    raise _Lost(self._last_words())
                return answer
        raise _Lost(f"no answer within {timeout:g} s")

    def _converse(self, orders: object) -> None:
        assert self._process.stdin and self._process.stdout
        try:
            with suppress(EOFError, OSError, ValueError, pickle.UnpicklingError):
                pickle.dump(orders, self._process.stdin)
                self._process.stdin.flush()
                while True:
                    self._answers.put(pickle.load(self._process.stdout))
        finally:
            self._answers.put(None)

    def _last_words(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        self._complaints.seek(0)
        lines = self._complaints.read().decode(errors="replace").strip().splitlines()
        return ": ".join([f"crashed with status {self._process.returncode}", *lines[-1:]])

    def _kill(self) -> None:
        with suppress(psutil.Error):
            for process in [*self._watched.children(recursive=True), self._watched]:
                with suppress(psutil.Error):
                    process.kill()
        with suppress(OSError):
            assert self._process.stdin
            self._process.stdin.close()
