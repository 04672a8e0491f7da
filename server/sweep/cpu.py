"""The CPU time of this process and of all that it starts."""

import os
import threading
import time
from contextlib import suppress
from typing import Self

import psutil

SAMPLE_SECONDS = 0.25
MOST_SHARE = 0.02
"""Of a core, for sampling, which costs more on a machine with many processes."""


class CpuMeter:
    """A lower bound. The system drops the times of a sandbox that is killed, so we sample too."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._seen: dict[psutil.Process, float] = {}
        self._done = threading.Event()
        self._sampler = threading.Thread(target=self._sample, daemon=True)

    def __enter__(self) -> Self:
        self._before = os.times()
        self._sampler.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._sampler.join()
        now, before = os.times(), self._before
        own, waited_for = sum(now[:2]) - sum(before[:2]), sum(now[2:4]) - sum(before[2:4])
        self.seconds = own + max(waited_for, sum(self._seen.values()))

    def _sample(self) -> None:
        me, cost = psutil.Process(), 0.0
        while not self._done.wait(max(SAMPLE_SECONDS, cost / MOST_SHARE)):
            began = time.thread_time()
            for process in me.children(recursive=True):
                with suppress(psutil.Error):
                    times = process.cpu_times()
                    self._seen[process] = times.user + times.system
            cost = time.thread_time() - began
