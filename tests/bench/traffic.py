"""Sends loads with wrk, and compares two servers under them."""

import json
import signal
import statistics
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from tempfile import NamedTemporaryFile

from programs import DRIVER_CORE, Server, pinned, shortened

ROUNDS, CONNECTIONS = shortened(3), 32

# A path and its headers.
Load = tuple[str, dict[str, str]]


def spread(path: str, tables: int, headers: dict[str, str] | None = None) -> list[Load]:
    return [(f"{path}/t{number}", headers or {}) for number in range(1, tables + 1)]


@dataclass
class Run:
    replies: int
    error_replies: int
    broken_calls: int
    reply_bytes: int
    seconds: float
    p99_milliseconds: float
    cpu_seconds: float

    @property
    def cpu_per_load(self) -> float:
        """In microseconds."""
        return self.cpu_seconds * 1e6 / self.replies

    @property
    def errors(self) -> int:
        return self.error_replies + self.broken_calls

    def without_errors(self) -> "Run":
        if self.errors or not self.replies:
            raise RuntimeError(f"some loads failed, or none was answered: {self}")
        return self


@dataclass
class Traffic:
    """Callers who take the next of `loads` in turn."""

    server: Server
    token: str
    loads: list[Load]
    callers: int = CONNECTIONS
    # The mean wait between a reply and that caller's next load.
    pause_milliseconds: int = 0

    def run(self, seconds: int) -> Run:
        with self.running(seconds) as wrk:
            return wrk.wait().without_errors()

    @contextmanager
    def running(self, seconds: int = 3600) -> Iterator["Wrk"]:
        with NamedTemporaryFile("w", suffix=".lua") as script:
            script.write(self._script())
            script.flush()
            options = ["-t1", f"-c{self.callers}", f"-d{seconds}s", "--timeout", "60s"]
            command = pinned(DRIVER_CORE, ["wrk", *options, "-s", script.name, self.server.url])
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
                try:
                    yield Wrk(process, self.server, self.server.cpu_seconds())
                finally:
                    process.kill()

    def _script(self) -> str:
        requests = ",\n".join(json.dumps(self._request(*load)) for load in self.loads)
        # Pauses differ, or else the callers would arrive together.
        pause = f"function delay() return {self.pause_milliseconds} * (0.5 + math.random()) end"
        return f"""
            local requests, turn = {{ {requests} }}, 0
            function request() turn = turn % #requests + 1; return requests[turn] end
            {pause if self.pause_milliseconds else ""}
            function done(summary, latency)
                local errors = summary.errors
                print(summary.requests, errors.status,
                    errors.connect + errors.read + errors.write + errors.timeout,
                    summary.bytes, summary.duration, latency:percentile(99))
            end"""

    def _request(self, path: str, headers: dict[str, str]) -> str:
        fields = {"Host": "127.0.0.1", "Authorization": f"Bearer {self.token}", **headers}
        lines = [f"GET {path} HTTP/1.1", *(f"{name}: {value}" for name, value in fields.items())]
        return "\r\n".join([*lines, "", ""])


@dataclass
class Wrk:
    process: subprocess.Popen[str]
    server: Server
    cpu_seconds_before: float

    def wait(self) -> Run:
        report = self.process.communicate()[0]
        if self.process.returncode != 0:
            raise RuntimeError(f"wrk failed:\n{report}")
        spent = self.server.cpu_seconds() - self.cpu_seconds_before
        figures = [int(float(figure)) for figure in report.splitlines()[-1].split()]
        replies, error_replies, broken_calls, reply_bytes, micros, p99 = figures
        return Run(
            replies, error_replies, broken_calls, reply_bytes, micros / 1e6, p99 / 1e3, spent
        )

    def stop(self) -> Run:
        self.process.send_signal(signal.SIGINT)
        return self.wait()


def in_turn(first: Traffic, second: Traffic, seconds: int) -> list[tuple[Run, Run]]:
    """Alternating rounds, so that a change in the machine's speed meets both alike."""
    for warming in (first, second):
        warming.run(1)
    return [(first.run(seconds), second.run(seconds)) for _ in range(ROUNDS)]


def compared(rounds: list[tuple[Run, Run]], figure: Callable[[Run], float]) -> list[str]:
    """Cells for the median of each side, the median ratio, and the ratio of each round."""
    sides = [statistics.median(map(figure, side)) for side in zip(*rounds, strict=True)]
    ratios = [figure(second) / figure(first) for first, second in rounds]
    return [
        *(f"{side:,.0f}" for side in sides),
        ratio_text(statistics.median(ratios)),
        ", ".join(map(ratio_text, ratios)),
    ]


def ratio_text(ratio: float) -> str:
    return f"{ratio:.3f}" if ratio < 0.2 else f"{ratio:.2f}"
