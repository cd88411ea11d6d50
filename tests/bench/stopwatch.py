"""Times named calls, and keeps them in the groups that a table's rows show."""

import re
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from interfaces import admin_routes, rest_routes
from programs import Caller

ROUTES = rest_routes() | admin_routes()


class Stopwatch:
    def __init__(self) -> None:
        self.samples: dict[tuple[str, str], list[float]] = defaultdict(list)

    @contextmanager
    def timing(self, group: str, name: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.samples[group, name].append(time.perf_counter() - began)

    def milliseconds(self) -> dict[tuple[str, str], float]:
        """Medians, without the first call where there are more."""
        return {
            call: statistics.median(times[1:] or times) * 1000
            for call, times in self.samples.items()
        }

    def group(self, name: str, caller: Caller, **parameters: str) -> "Group":
        return Group(self, name, caller, parameters)


@dataclass
class Group:
    watch: Stopwatch
    name: str
    caller: Caller
    # For the templates of paths.
    parameters: dict[str, str]

    def call(self, label: str, body: object = None, query: str = "", **parameters: str) -> bytes:
        """`label` begins with an operationId."""
        method, template = ROUTES[label.split(",")[0]]
        values = self.parameters | parameters
        path = re.sub(r"{(.+?)}", lambda name: values[name[1].replace("-", "_")], template)
        with self.watch.timing(self.name, label):
            return self.caller.send(method, f"{path}?{query}" if query else path, body)

    def command(self, label: str, arguments: str = "") -> None:
        """`label` begins with the command's words."""
        with self.watch.timing(self.name, label):
            self.caller.command(f"{label.split(',')[0]} {arguments}")
