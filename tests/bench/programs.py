"""Starts nginx and the gateway on loopback, and reads what they cost."""

import http.client
import json
import os
import re
import socket
import statistics
import subprocess
import time
import urllib.parse
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from email.message import Message
from pathlib import Path
from typing import Any

from stand_in import Behaviour
from tables import config_reply

ADMIN_TOKEN = "benchmark-admin"
# The program under test has one core to itself. The remote and the load share another.
DRIVER_CORE, SUBJECT_CORE = sorted(os.sched_getaffinity(0))[:2]
BOTH_CORES = f"{DRIVER_CORE},{SUBJECT_CORE}"
TIME_FACTOR = float(os.environ.get("FLOEGATE_BENCH_TIME", "1"))


def shortened(full: int) -> int:
    """A number of seconds or repeats, which a trial of the benchmark itself makes smaller."""
    return max(1, round(full * TIME_FACTOR))


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def pinned(core: int | str, command: list[str]) -> list[str]:
    return ["taskset", "--cpu-list", str(core), *command]


def print_table(title: str, rows: list[list[str]]) -> None:
    print(f"\n{title}\n")
    for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]]:
        print(f"| {' | '.join(row)} |", flush=True)


def milliseconds(call: Callable[[], object], repeats: int = 30) -> float:
    """The median, after one call to warm up."""
    times = []
    for _ in range(repeats + 1):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return statistics.median(times[1:]) * 1000


def cpu_seconds_in(stat: str) -> float:
    fields = stat.rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@dataclass
class Server:
    pid: int
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def cpu_seconds(self) -> float:
        """User and system time of all threads, those that have ended included."""
        return cpu_seconds_in(Path(f"/proc/{self.pid}/stat").read_text())

    def resident_megabytes(self) -> float:
        return self._megabytes("VmRSS")

    def peak_megabytes(self) -> float:
        """The kernel's own high-water mark, which misses no peak between two samples."""
        return self._megabytes("VmHWM")

    def _megabytes(self, field: str) -> float:
        kibibytes = re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{self.pid}/status").read_text())
        if kibibytes is None:
            raise RuntimeError(f"the server at {self.url} has ended")
        return int(kibibytes[1]) * 1024 / 1e6


class RefusedError(RuntimeError):
    """A call or a command did not succeed."""


class Caller:
    """One connection with one token. Any answer but a success is an error, so none is timed."""

    def __init__(self, server: Server, token: str) -> None:
        self.server, self.token = server, token
        self.connection = http.client.HTTPConnection("127.0.0.1", server.port)
        self.headers = {"Authorization": f"Bearer {token}"}

    def send(self, method: str, path: str, body: object = None) -> bytes:
        return self._exchange(method, path, body)[1]

    def etag(self, path: str) -> str:
        etag = self._exchange("GET", path, None)[0]["ETag"]
        if etag is None:
            raise RuntimeError(f"GET {path}: no ETag")
        return etag

    def _exchange(self, method: str, path: str, body: object) -> tuple[Message, bytes]:
        payload = body if body is None or isinstance(body, str) else json.dumps(body)
        self.connection.request(method, path, payload, self.headers)
        response = self.connection.getresponse()
        reply = response.read()
        if response.status >= 300:
            raise RefusedError(f"{method} {path}: {response.status} {reply[:300]!r}")
        return response.headers, reply

    def json(self, method: str, path: str, body: object = None) -> Any:
        return json.loads(self.send(method, path, body))

    def put(self, path: str, document: object) -> None:
        self.send("PUT", f"/admin/v1/{path}", document)

    def command(self, arguments: str) -> None:
        """Runs the command line as this caller."""
        environment = {"FLOEGATE_URL": self.server.url, "FLOEGATE_ADMIN_TOKEN": self.token}
        program = [os.environ["FLOEGATE_BIN"], *arguments.split()]
        done = subprocess.run(program, env=environment, capture_output=True)
        if done.returncode != 0:
            raise RefusedError(f"floegate {arguments}: {done.stderr.decode()}")

    def log_in(self, client: str) -> "Caller":
        form = {"grant_type": "client_credentials", "client_id": client, "client_secret": "secret"}
        return Caller(
            self.server,
            self.json("POST", "/v1/oauth/tokens", urllib.parse.urlencode(form))["access_token"],
        )

    def open_console(self) -> None:
        """Trades the token for a session, with which the later calls are made as a page's are."""
        self.headers = {"X-Floegate-Console": "1", "Content-Type": "application/json"}
        headers, _ = self._exchange("POST", "/console/session", {"token": self.token})
        self.headers["Cookie"] = headers.get("Set-Cookie", "").partition(";")[0]

    def new_client(self, name: str, grants: list[dict[str, object]]) -> "Caller":
        self.put(f"clients/{name}", {"client-secret": "secret"})
        for number, grant in enumerate(grants):
            self.put(f"grants/{name}-{number}", {"grantee": f"client:{name}", **grant})
        return self.log_in(name)


@dataclass
class Bench:
    folder: Path
    cleanup: ExitStack

    @contextmanager
    def briefly(self) -> Iterator["Bench"]:
        """A bench in the same folder, whose programs end with the block."""
        with ExitStack() as cleanup:
            yield Bench(self.folder, cleanup)

    def each_alone(self, *steps: Callable[["Bench"], None]) -> None:
        for step in steps:
            with self.briefly() as bench:
                step(bench)

    def start(self, core: int | str, command: list[str], port: int, **variables: str) -> Server:
        environment = {
            "PATH": f"{os.environ['PATH']}:/usr/sbin",
            "FLOEGATE_ADMIN_TOKEN": ADMIN_TOKEN,
            "AWS_EC2_METADATA_DISABLED": "true",
            **variables,
        }
        process = self.cleanup.enter_context(
            subprocess.Popen(pinned(core, command), env=environment)
        )
        self.cleanup.callback(process.terminate)
        while process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    return Server(process.pid, port)
            time.sleep(0.001)
        raise RuntimeError(f"{command[0]} did not start")

    def nginx(self, core: int, http_settings: str, server_settings: str) -> Server:
        port = free_port()
        home = self.folder / f"nginx-{port}"
        home.mkdir()
        scratch = "".join(
            f"{kind}_temp_path {home}/{kind};"
            for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        )
        (home / "nginx.conf").write_text(f"""
            daemon off; master_process off; pid {home}/pid; events {{}}
            http {{
                {scratch} keepalive_requests 100000000; default_type application/json;
                {http_settings}
                server {{ listen 127.0.0.1:{port}; {server_settings} }}
            }}""")
        return self.start(
            core, ["nginx", "-e", "stderr", "-p", str(home), "-c", "nginx.conf"], port
        )

    def file_remote(
        self, locations: str, http_settings: str = "", endpoints: list[str] | None = None
    ) -> Server:
        """nginx as a remote catalog without ETags, which serves the bench's folder."""
        config = f"location = /v1/config {{ return 200 '{config_reply(endpoints)}'; }}"
        settings = f"access_log off; log_not_found off; sendfile on; etag off; {http_settings}"
        return self.nginx(DRIVER_CORE, settings, f"root {self.folder}; {config} {locations}")

    def stand_in(self, behaviour: Behaviour) -> Server:
        port = free_port()
        return self.start(DRIVER_CORE, behaviour.command(port), port)

    def gateway(self, data: Path | None = None) -> Caller:
        """A gateway with its defaults, as its admin. Without `data` it is a new one."""
        return self.gateway_on(SUBJECT_CORE, data)

    def gateway_on(self, core: int | str, data: Path | None = None) -> Caller:
        port = free_port()
        data = data or self.folder / f"data-{port}"
        arguments = ["--listen", f"127.0.0.1:{port}", "--data-dir", str(data), "--log", "error"]
        return Caller(
            self.start(core, [os.environ["FLOEGATE_BIN"], "serve", *arguments], port),
            ADMIN_TOKEN,
        )
