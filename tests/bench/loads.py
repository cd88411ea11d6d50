"""The CPU that a table load costs the gateway, beside nginx proxying the same bytes."""

from dataclasses import dataclass

from programs import BOTH_CORES, SUBJECT_CORE, Bench, Caller, Server, print_table, shortened
from tables import load_reply
from traffic import Traffic, compared, in_turn, spread

SECONDS = shortened(3)
# A changing table is served as one of these at random, so 15 of 16 loads see new bytes.
VERSIONS = "0123456789abcdef"
READ_MOUNT: dict[str, object] = {"role": "read", "catalog": "lake", "namespace": ["prod"]}


@dataclass
class Size:
    label: str
    reply_bytes: int
    tables: int
    changing_tables: int
    nginx_buffer: str


SIZES = [
    Size("4 KB", 4_000, 1000, 200, "16k"),
    Size("200 KB", 200_000, 200, 20, "256k"),
    Size("5 MB", 5_000_000, 20, 3, "256k"),
]


def cpu_per_load(
    bench: Bench,
    server: Server,
    token: str,
    path: str,
    tables: int,
    seconds: int,
    header: str = "Accept: */*",
) -> float:
    """Microseconds of the server's CPU for each load, with loads spread over `tables`."""
    name, value = header.split(": ")
    return Traffic(server, token, spread(path, tables, {name: value})).run(seconds).cpu_per_load


def mounted(namespace: str) -> str:
    """Where engines find the tables of one of the remote's namespaces."""
    return f"/v1/lake/namespaces/prod%1F{namespace}/tables"


def start_remote(bench: Bench, sizes: list[Size] = SIZES, settings: str = "") -> Server:
    for size in sizes:
        for version, digit in enumerate(VERSIONS):
            reply = load_reply(size.reply_bytes, version)
            for table in range(1, 1 + (size.changing_tables if version else size.tables)):
                for kind in ["changing"] if version else ["changing", "steady"]:
                    name = f"{kind}_{size.reply_bytes}-t{table}"
                    if kind == "steady" or table <= size.changing_tables:
                        (bench.folder / f"{name}-{digit}").write_text(reply.replace("NAME", name))
    locations = r"""
        location ~ /(steady_\d+)/tables/(.+) { try_files /$1-$2-0 =404; }
        location ~ /(?<kind>changing_\d+)/tables/(?<table>.+) {
            try_files /$kind-$table-$version =404;
        }"""
    return bench.file_remote(
        settings + locations, "map $request_id $version { ~^(?<digit>.) $digit; }"
    )


def start_proxy(bench: Bench, remote: Server, size: Size, settings: str = "") -> Server:
    upstream = f"""upstream remote {{
        server 127.0.0.1:{remote.port}; keepalive 64; keepalive_requests 100000000;
    }}"""
    proxy = f"""location / {{
        proxy_pass http://remote; proxy_http_version 1.1; proxy_set_header Connection "";
        proxy_buffer_size {size.nginx_buffer}; proxy_buffers 8 {size.nginx_buffer};
        proxy_max_temp_file_size 0;
    }}"""
    return bench.nginx(
        SUBJECT_CORE, f"access_log access.log combined buffer=64k; {upstream} {settings}", proxy
    )


def start_gateway(bench: Bench, remote: Server, storage: list[dict[str, str]]) -> Caller:
    return mount(bench.gateway(), remote, {"storage": storage})


def mount(admin: Caller, remote: Server, settings: dict[str, object] | None = None) -> Caller:
    """Gives an engine that reads the remote through a mount, under grants with a deny."""
    login = {"type": "bearer", "token": "token"}
    admin.put(
        "remotes/far", {"kind": "rest", "uri": remote.url, "writer": login, **(settings or {})}
    )
    admin.put("catalogs/lake", {"mounts": [{"path": ["prod"], "remote": "far"}]})
    deny: dict[str, object] = {
        "role": "read",
        "effect": "deny",
        "catalog": "lake",
        "namespace": ["prod", "payroll"],
    }
    return admin.new_client("engine", [READ_MOUNT, deny])


def steady_loads(size: Size, proxy: Server, engine: Caller) -> tuple[Traffic, Traffic]:
    return both_ways(proxy, engine, f"steady_{size.reply_bytes}", size.tables)


def changing_loads(size: Size, proxy: Server, engine: Caller) -> tuple[Traffic, Traffic]:
    return both_ways(proxy, engine, f"changing_{size.reply_bytes}", size.changing_tables)


def both_ways(
    other: Server, engine: Caller, namespace: str, tables: int
) -> tuple[Traffic, Traffic]:
    """The same loads, from a server that has the remote's own paths and from the gateway."""
    return (
        Traffic(other, engine.token, spread(f"/v1/namespaces/{namespace}/tables", tables)),
        Traffic(engine.server, engine.token, spread(mounted(namespace), tables)),
    )


def measure(bench: Bench) -> None:
    remote = start_remote(bench)
    rows = [
        ["Table", "Between loads", "nginx, µs", "Floegate, µs", "Ratio", "Ratios of the rounds"]
    ]
    for size in SIZES:
        proxy, engine = start_proxy(bench, remote, size), start_gateway(bench, remote, [])
        on_two_cores = mount(bench.gateway_on(BOTH_CORES), remote)
        for label, traffic in [
            ("unchanged", steady_loads(size, proxy, engine)),
            ("changed", changing_loads(size, proxy, engine)),
            ("unchanged, two cores", steady_loads(size, proxy, on_two_cores)),
        ]:
            rounds = in_turn(*traffic, SECONDS)
            rows.append([size.label, label, *compared(rounds, lambda run: run.cpu_per_load)])
    print_table("CPU for one table load", rows)
