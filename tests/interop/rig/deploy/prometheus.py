"""A Prometheus that scrapes one gateway five times a second."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import requests

from rig.deploy.tools import PROMETHEUS
from rig.process import answers, free_port, loopback_url, running


@dataclass(frozen=True)
class Prometheus:
    url: str

    def get(self, path: str, **query: str) -> Any:
        reply = requests.get(f"{self.url}/api/v1/{path}", query, timeout=60)
        if not reply.ok:
            raise RuntimeError(f"{query}: {reply.text}")
        return reply.json()["data"]

    def values(self, expression: str) -> list[float]:
        return [float(each["value"][1]) for each in self.get("query", query=expression)["result"]]


@contextmanager
def start(folder: Path, gateway: str, rules: Path) -> Iterator[Prometheus]:
    """The target has the labels that the Prometheus Operator gives a release `floegate`."""
    port = free_port()
    target = {"targets": [gateway.removeprefix("http://")], "labels": {"namespace": "floegate"}}
    config = {
        "global": {"scrape_interval": "200ms", "evaluation_interval": "1s"},
        "rule_files": [str(rules)],
        "scrape_configs": [{"job_name": "floegate", "static_configs": [target]}],
    }
    (folder / "prometheus.yml").write_text(json.dumps(config))
    command = [str(PROMETHEUS.home / "bin/prometheus"), f"--web.listen-address=127.0.0.1:{port}"]
    command += ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    with running(command, folder, answers(f"{loopback_url(port)}/-/ready")):
        yield Prometheus(loopback_url(port))
