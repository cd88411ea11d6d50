"""What a minted credential adds to a load, and how many STS calls a crowd causes."""

import statistics
from pathlib import Path

from loads import SECONDS, SIZES, cpu_per_load, mounted, start_gateway, start_remote
from programs import DRIVER_CORE, Bench, print_table
from traffic import ROUNDS

ASKING = "X-Iceberg-Access-Delegation: vended-credentials"
# As long as one that AWS gives with a session policy.
SESSION_TOKEN = "t" * 1000
STS_REPLY = f"""<AssumeRoleResponse><AssumeRoleResult><Credentials>
    <AccessKeyId>$request_id</AccessKeyId><SecretAccessKey>{"s" * 40}</SecretAccessKey>
    <SessionToken>{SESSION_TOKEN}</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>
    </Credentials></AssumeRoleResult></AssumeRoleResponse>"""


def minting_storage(bench: Bench, log: Path) -> dict[str, str]:
    """A remote's `storage`, with an STS of its own that writes a line to `log` for each call."""
    # It is also the store, at which a check reads a metadata file.
    replies = f"if ($request_method = GET) {{ return 200 '{{}}'; }} return 200 '{STS_REPLY}';"
    sts = bench.nginx(DRIVER_CORE, f"access_log {log};", replies)
    storage = {"type": "s3", "root": "s3://lake/", "endpoint": sts.url, "role-arn": "role"}
    return storage | {"access-key-id": "id", "secret-access-key": "secret"}


def measure(bench: Bench) -> None:
    remote = start_remote(bench)
    rows = [["Table", "Without, µs", "With, µs", "Ratio", "Tables", "STS calls"]]
    for size in SIZES:
        log = bench.folder / f"sts-{size.reply_bytes}.log"
        engine = start_gateway(bench, remote, [minting_storage(bench, log)])
        path = mounted(f"steady_{size.reply_bytes}")
        # The first round mints.
        rounds = [
            [
                cpu_per_load(bench, engine.server, engine.token, path, size.tables, SECONDS, header)
                for header in ["Accept: */*", ASKING]
            ]
            for _ in range(1 + ROUNDS)
        ][1:]
        costs = [f"{statistics.median(column):,.0f}" for column in zip(*rounds, strict=True)]
        ratio = statistics.median(asking / plain for plain, asking in rounds)
        calls = len(log.read_text().splitlines())
        rows.append([size.label, *costs, f"{ratio:.2f}", str(size.tables), str(calls)])
    print_table("CPU for one load with a cached credential", rows)
