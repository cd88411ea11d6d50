"""What is under deploy/, and the commands of docs/deploy.md, whose last table sums this up."""

import json
import math
import re
import shutil
import time
import tomllib
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from secrets import token_bytes, token_hex

import pytest
import requests
import yaml

from rig.certificate import write_certificate
from rig.command_line import calls, help_of, mistakes
from rig.deploy import cluster as kubernetes
from rig.deploy import prometheus, tools
from rig.deploy.container import DOCKERFILE, Container, Mount, give, instructions
from rig.endpoint import Login
from rig.pages import CHECKOUT, page
from rig.process import answers, eventually, free_port, loopback_url
from rig.servers import gateway, postgres, proxy
from rig.shell import Shell
from rig.vendors import aws, databricks, horizon
from rig.vendors.company import WORKLOAD, Company
from rig.vendors.federation import COLUMNS, Caller, add_table
from rig.vendors.glue import Glue
from rig.vendors.trust import Issuers
from rig.wire import Reply, serving

PAGE = page("docs/deploy.md")
CHART = CHECKOUT / "deploy/chart"
ALERTS = CHART / "monitoring/alerts.yaml"
DASHBOARD = CHART / "monitoring/dashboard.json"
URL = loopback_url(8181)
ORDERS = "namespaces/sales/tables/orders"
IMAGE = {"image": {"repository": "registry.example/floegate"}}
SQLITE = {"database": {"type": "sqlite"}, "replicas": 1, "persistence": {"enabled": True}}
EVERYTHING = {
    "image": {**IMAGE["image"], "digest": f"sha256:{'0' * 64}", "pullSecrets": ["registry"]},
    "gateway": {
        "trustedProxies": ["10.0.0.0/8", "fd00::/8"],
        "allowHttp": ["polaris.data.svc"],
        "tokenLifetime": "15m",
        "surveyInterval": "0s",
        "auditRetention": "400days",
        "requestsPerSecond": 2_000_000,
        "otlpEndpoint": "http://127.0.0.1:9",
        "log": "warn",
        "logFormat": "text",
    },
    "persistence": {"enabled": True, "existingClaim": "shared"},
    "secretFiles": {"secrets": ["logins"], "tokens": {"entra": "api://AzureADTokenExchange"}},
    "settings": {"remotes": {"scratch": {"kind": "local"}}},
    "apply": {"prune": True},
    "tls": {"secret": "certificate"},
    "service": {"type": "LoadBalancer", "port": 443, "ipv6": True, "annotations": {"a": "b"}},
    "ingress": {"enabled": True, "host": "floegate.example", "className": "any"},
    "monitoring": {
        "serviceMonitor": True,
        "prometheusRule": True,
        "dashboard": True,
        "labels": {"release": "prometheus"},
    },
    "podLabels": {"team": "data"},
    "podAnnotations": {"a": "b"},
    "nodeSelector": {"pool": "data"},
    "tolerations": [{"key": "data", "operator": "Exists"}],
    "affinity": {"nodeAffinity": {}},
    "priorityClassName": "system-cluster-critical",
    "extraEnv": [{"name": "OTEL_TRACES_SAMPLER", "value": "always_off"}],
}
BARE = {
    **IMAGE,
    "adminToken": {"enabled": False},
    "serviceAccount": {"create": False, "name": "default"},
    "podSecurityContext": {"runAsUser": None, "runAsGroup": None, "fsGroup": None},
    "spreadOver": [],
}


@pytest.fixture
def shell(tmp_path):
    """In a folder with a copy of deploy/, less what an operator has put there."""
    shell = Shell(tmp_path, *tools.FOLDERS)
    ignore = shutil.ignore_patterns(".env", "secrets")
    shutil.copytree(CHECKOUT / "deploy", shell.folder / "deploy", ignore=ignore)
    return shell


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with kubernetes.start(tmp_path_factory.mktemp("cluster")) as started:
        yield started


def folder_in(parent):
    (folder := parent / token_hex(4)).mkdir()
    return folder


def manager_of_scratch(process, url=URL):
    server = gateway.Gateway(url, process)
    return Caller(server, "scratch", server.add_manager("scratch").token_at(url))


def create_orders(caller):
    caller.ok("POST", "namespaces", json={"namespace": ["sales"]})
    return caller.call(
        "POST", "namespaces/sales/tables", json={"name": "orders", "schema": COLUMNS}
    )


def test_yamllint_passes_all_but_the_templates(shell):
    rules = {"document-start": "disable", "line-length": {"max": 125}}
    config = {"extends": "default", "ignore": "templates", "rules": rules}
    shell.env["PYTHONPATH"] = str(tools.YAMLLINT.home)
    shell.run(f"python -m yamllint --strict --config-data '{json.dumps(config)}' deploy")


# The image


def test_hadolint_passes_the_dockerfile(shell):
    shell.run("hadolint --failure-threshold style deploy/Dockerfile")


def test_the_build_has_the_compiler_and_the_files_that_the_crate_needs():
    package = tomllib.loads((CHECKOUT / "Cargo.toml").read_text())["package"]
    rules = Path(f"{DOCKERFILE}.dockerignore").read_text().splitlines()
    needed = [CHECKOUT / name for name in ("Cargo.toml", "Cargo.lock", "src", "migrations")]
    needed += CHECKOUT.glob("build.rs")
    for source in CHECKOUT.glob("src/**/*.rs"):
        for path in re.findall(r'(?:include_\w+!\(|#\[folder = )"(.*?)"', source.read_text()):
            needed.append(
                source.parent / path if (source.parent / path).exists() else CHECKOUT / path
            )

    tops = {path.resolve().relative_to(CHECKOUT.resolve()).parts[0] for path in needed}
    assert tops <= {rule.removeprefix("!") for rule in rules}
    assert f"FROM rust:{package['rust-version']}-" in DOCKERFILE.read_text()
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == package["version"]


def image_volume(parent):
    """A new volume over the image's data folder, whose owner it takes."""
    [owner] = re.findall(r"--chown=(\d+):(\d+) \S+ /var/lib/floegate", str(instructions("COPY")))
    give(folder := folder_in(parent), *map(int, owner), 0o755)
    return Mount(folder, read_only=False)


def test_the_image_serves_with_nothing_but_a_volume(tmp_path):
    container = Container(tmp_path, mounts={"/var/lib/floegate": image_volume(tmp_path)})
    [port] = instructions("EXPOSE")
    with container.start(answers(f"{loopback_url(int(port))}/readyz")) as process:
        assert container.run("floegate", "remote", "list").returncode == 0
        assert "CapEff:\t0000000000000000" in Path(f"/proc/{process.pid}/status").read_text()


# Compose

COMPOSE_CONFIG = "docker-compose --file deploy/compose.yaml config --format json"


@pytest.mark.parametrize(
    "name", ["POSTGRES_PASSWORD", "FLOEGATE_ADMIN_TOKEN", "FLOEGATE_SECRET_KEY"]
)
def test_compose_has_no_default_for_a_secret(shell, name):
    shell.run(*PAGE.take("One machine, with Compose"))
    shell.env[name] = ""
    assert f"{name} is missing a value: make one with" in shell.attempt(COMPOSE_CONFIG).stderr


def test_the_gateway_runs_on_the_settings_of_compose(shell, tmp_path):
    shell.run(*PAGE.take("One machine, with Compose"))
    shell.env["POSTGRES_PASSWORD"] = "p@ss/w:rd#%41"
    shell.env["FLOEGATE_ADMIN_TOKEN"] = gateway.ADMIN_TOKEN
    services = json.loads(shell.run(COMPOSE_CONFIG))["services"]
    service, database = services["gateway"], services["postgres"]
    published = [port for each in services.values() for port in each.get("ports", ())]
    assert [(port["host_ip"], port["target"]) for port in published] == [("127.0.0.1", 8181)]
    assert Path(service["build"]["context"], service["build"]["dockerfile"]).exists()
    assert f"postgresql={database['image'].partition(':')[2]}." in postgres.PACKAGE.pins[0]

    mounts = {
        volume["target"]: image_volume(tmp_path)
        if volume["type"] == "volume"
        else Mount(Path(volume["source"]), volume["read_only"])
        for volume in service["volumes"]
    }
    container = Container(folder_in(tmp_path), service["environment"], mounts, hosts=[*services])
    login = [database["environment"][f"POSTGRES_{name}"] for name in ("USER", "PASSWORD", "DB")]
    check, check_database = service["healthcheck"]["test"][1:], database["healthcheck"]["test"][1:]

    def health():
        results = (container.run(*check), shell.attempt(" ".join(check_database)))
        return [result.returncode == 0 for result in results]

    assert health() == [False, False]
    with (
        postgres.start(folder_in(tmp_path), 5432, *login),
        container.start(answers(f"{URL}/healthz")) as process,
    ):
        assert health() == [True, True]
        shell.run("floegate remote put scratch --kind local")
        assert create_orders(manager_of_scratch(process)).ok
    assert not list(mounts["/var/lib/floegate"].source.glob("*.db"))


# The chart, rendered


def template(shell, values, release="floegate"):
    command = (
        f"helm template {release} deploy/chart --namespace floegate --kube-version 1.30.0 -f -"
    )
    return shell.attempt(command, json.dumps(values))


def render(shell, values, release="floegate"):
    """The objects by kind. Of two ConfigMaps, the last."""
    done = template(shell, values, release)
    assert done.returncode == 0, done.stderr
    return {each["kind"]: each for each in yaml.safe_load_all(done.stdout) if each}


def pod_of(owner):
    return owner["spec"]["template"]["spec"]


@pytest.mark.parametrize(
    ("values", "release"),
    [(IMAGE, "floegate"), (IMAGE | SQLITE, "lake"), (EVERYTHING, "x" * 53), (BARE, "floegate-2")],
    ids=["default", "sqlite", "everything", "bare"],
)
def test_helm_and_the_api_server_accept_the_chart(shell, cluster, values, release):
    shell.env["KUBECONFIG"], namespace = str(cluster.kubeconfig), f"valid-{token_hex(4)}"
    shell.run("helm lint --strict deploy/chart --values -", json.dumps(values))
    shell.run(f"kubectl create namespace {namespace}")
    cluster.restrict(namespace)
    command = f"helm template {release} deploy/chart --namespace {namespace} --values -"
    objects = [each for each in yaml.safe_load_all(shell.run(command, json.dumps(values))) if each]
    built_in = [each for each in objects if "monitoring.coreos.com" not in each["apiVersion"]]
    create = "kubectl create --validate=strict --warnings-as-errors --filename -"
    shell.run(create, yaml.safe_dump_all(built_in))

    [service] = [each for each in objects if each["kind"] == "Service"]
    for owner in (each for each in objects if each["kind"] in ("Deployment", "Job")):
        pod = cluster.admit(namespace, owner)
        is_served = service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
        assert is_served == (owner["kind"] == "Deployment")
        assert not pod["spec"]["enableServiceLinks"]
        for container in (*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"]):
            assert container["securityContext"]["readOnlyRootFilesystem"]
            assert mistakes(container["args"]) == []


def literal_secrets():
    """Settings with each field that the admin API takes as a secret."""
    schemas = json.loads((CHECKOUT / "openapi/admin.json").read_text())["components"]["schemas"]
    fields = {
        name
        for schema in schemas.values()
        for name, field in schema.get("properties", {}).items()
        if "/Secret" in json.dumps(field)
    }
    assert "private-key" in fields
    for name in sorted(fields):
        yield {"settings": {"remotes": {"a": {"storage": [{"login": {name: "text"}}]}}}}, name


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"image": {"repository": ""}}, "repository"),
        ({"image": {"repository": "registry.example/floegate:0.1.0"}}, "repository"),
        ({"replicaCount": 3}, "replicaCount"),
        ({"gateway": {"publicURL": "https://floegate.example"}}, "publicURL"),
        ({"gateway": {"auditRetention": "400"}}, "auditRetention"),
        ({"gateway": {"cacheMib": 800}}, "at least 1056Mi"),
        ({"secretFiles": {"secrets": ["floegate"]}}, "own secrets"),
        ({"settings": {"remote": {}}}, "remote"),
        (SQLITE | {"replicas": 2}, "replicas"),
        (SQLITE | {"persistence": {"enabled": False}}, "enabled"),
        ({"persistence": {"enabled": True}}, "existingClaim"),
        ({"persistence": {"existingClaim": "mine"}}, "enabled"),
        ({"settings": {"clients": {"etl": {}}}, "adminToken": {"enabled": False}}, "adminToken"),
        ({"service": {"type": "LoadBalancer"}}, "tls"),
        ({"ingress": {"enabled": True}}, "host"),
        ({"serviceAccount": {"create": False}}, "name"),
        ({"monitoring": {"prometheusRule": True}}, "serviceMonitor"),
        ({"disruptionBudget": {"maxUnavailable": 0}}, "maxUnavailable"),
        ({"podSecurityContext": {"runAsUser": 0}}, "runAsUser"),
        ({"extraEnv": [{"name": "FLOEGATE_DATABASE_URL", "value": "postgres://"}]}, "extraEnv"),
        *literal_secrets(),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_chart_refuses(shell, values, named):
    refusal = template(shell, IMAGE | values)
    assert refusal.returncode != 0
    assert named in refusal.stderr


def test_the_chart_can_set_each_variable_of_serve_and_no_other(shell):
    pods = [pod_of(render(shell, values)["Deployment"]) for values in (EVERYTHING, BARE)]
    names = {variable["name"] for pod in pods for variable in pod["containers"][0]["env"]}
    assert names - {"OTEL_TRACES_SAMPLER"} == help_of("serve").variables


def test_the_commands_in_the_notes_and_the_alerts_exist():
    spans = re.findall(r"`(floegate .*?)`", ALERTS.read_text() + DASHBOARD.read_text())
    commands = calls("\n".join([*spans, (CHART / "templates/NOTES.txt").read_text()]))
    assert len(commands) > len(spans) > 0
    assert [command for command in commands if mistakes(command)] == []


def test_the_ingress_routes_all_but_metrics_and_probes(shell):
    def routed(admin):
        values = IMAGE | {"ingress": {"enabled": True, "host": "floegate.example", "admin": admin}}
        [rule] = render(shell, values)["Ingress"]["spec"]["rules"]
        prefixes = tuple(f"{each['path'].rstrip('/')}/" for each in rule["http"]["paths"])
        return [path for path in paths if path.startswith(prefixes)]

    public, private = ["/v1/config", "/.well-known/jwks.json"], ["/admin/v1/me", "/console/"]
    paths = [*public, *private, "/metrics", "/healthz", "/readyz"]
    assert (routed(admin=False), routed(admin=True)) == (public, public + private)


def test_the_monitoring_objects_hold_the_two_files(shell):
    objects = render(shell, EVERYTHING | {"settings": {}}, release="lake")
    service, monitor = objects["Service"], objects["ServiceMonitor"]["spec"]
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
    assert monitor["endpoints"][0]["tlsConfig"]["serverName"] == "lake-floegate.floegate.svc"

    own = 'job="lake-floegate", namespace="floegate"'
    narrowed = re.sub(r'(?<=\{)job=~"[^"]*"', own, ALERTS.read_text())
    assert objects["PrometheusRule"]["spec"] == yaml.safe_load(narrowed)
    assert all(own in selector for selector in selectors(narrowed))
    assert objects["ConfigMap"]["data"]["floegate.json"] == DASHBOARD.read_text()


# The chart, installed


class Release:
    """A release `floegate`, whose pods run here."""

    def __init__(self, shell, cluster, namespace, stack, sign=str):
        shell.env["KUBECONFIG"] = str(cluster.kubeconfig)
        self.shell, self.cluster, self.namespace, self.stack = shell, cluster, namespace, stack
        self.node = kubernetes.Node(cluster, namespace, folder_in(shell.home), sign)
        self.injected, self.process, self._job = {}, None, None

    def get(self, path):
        return self.cluster.call("GET", self.namespace, path)

    @property
    def pod(self):
        return pod_of(self.get("deployments/floegate"))

    def probe(self, kind):
        """Gives a function that tells whether the probe passes."""
        [container] = self.pod["containers"]
        call = container[f"{kind}Probe"]["httpGet"]
        [port] = [
            each["containerPort"] for each in container["ports"] if each["name"] == call["port"]
        ]
        return answers(f"{call['scheme']}://127.0.0.1:{port}{call['path']}")

    def start_gateway(self):
        [container] = self.node.containers(self.get("deployments/floegate"))
        container = replace(container, env=container.env | self.injected)
        self.process = self.stack.enter_context(container.start(self.probe("startup")))

    def helm(self, command):
        """Runs Helm, the gateway, and the Job that Helm waits for. Gives how the two ended."""

        def new_job():
            assert not helm.done(), helm.result().stderr
            if "--wait" in command and (deployment := self.get("deployments/floegate")):
                if not self.process:
                    self.start_gateway()
                self.cluster.roll_out(deployment)
            job = self.get("jobs/floegate-apply")
            return job and job["metadata"]["uid"] != self._job and job

        with ThreadPoolExecutor() as pool:
            helm = pool.submit(self.shell.attempt, command)
            job = eventually(new_job)
            self._job = job["metadata"]["uid"]
            wait, apply = self.node.containers(job)
            waiting = pool.submit(wait.run)
            if not self.process:
                time.sleep(1)
                assert not waiting.done(), waiting.result().stderr
                self.start_gateway()
            assert waiting.result().returncode == 0, waiting.result().stderr
            applied = apply.run()
            self.cluster.end_job(job, applied.returncode == 0)
            return helm.result(), applied

    def succeed(self, command):
        """Gives the Job's log."""
        helm, job = self.helm(command)
        assert (helm.returncode, job.returncode) == (0, 0), helm.stderr + job.stderr
        return job.stdout + job.stderr

    def create_secrets(self, **secrets):
        """In a new namespace. The Secret `floegate` also gets a key and the suite's token."""
        self.shell.run(f"kubectl create namespace {self.namespace}")
        self.cluster.restrict(self.namespace)
        own = {"secret-key": b64encode(token_bytes()).decode(), "admin-token": gateway.ADMIN_TOKEN}
        secrets["floegate"] = secrets.get("floegate", {}) | own
        for name, data in secrets.items():
            secret = {"metadata": {"name": name}, "stringData": data}
            self.cluster.call("POST", self.namespace, "secrets", secret)


@contextmanager
def installed_as_the_manual_says(stage, shell, cluster):
    """With stand-ins for the vendors. Gives the release, them, and a way to stop the database."""
    company, port, password = Company(), free_port(), token_hex()
    kinds = {"glue": Glue, "databricks": databricks.Databricks, "snowflake": horizon.Horizon}
    vendors = {name: kind(stage.minio, Issuers(URL, company.url)) for name, kind in kinds.items()}
    values = yaml.safe_load(*PAGE.take("Three vendors"))
    for name, remote in values["settings"]["remotes"].items():
        remote["uri"] = vendors[name].address()["uri"]
        remote["writer"] |= vendors[name].login_address(remote["writer"]["type"])
        add_table(vendors[name], "ORDERS" if name == "snowflake" else "orders")
    values["gateway"] = {"drainDelaySeconds": 2}
    shell.write("values.yaml", yaml.safe_dump(values))
    shell.write("snowflake-token", f"{horizon.ACCESS_TOKEN}\n")
    shell.env["DATABASE_URL"] = f"postgres://floegate:{password}@127.0.0.1:{port}/floegate"
    with ExitStack() as database, ExitStack() as stack:
        database.enter_context(
            postgres.start(folder_in(shell.home), port, "floegate", password, "floegate")
        )
        for server in (company, *vendors.values()):
            stack.enter_context(serving(server.url, server.handle))
        release = Release(
            shell, cluster, "floegate", stack, lambda aud: company.sign(sub=WORKLOAD, aud=aud)
        )
        # In place of the role that EKS would give the pod.
        release.injected = {
            "AWS_ACCESS_KEY_ID": aws.ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": aws.SECRET_KEY,
        }
        shell.run(*PAGE.take("The secrets"))
        cluster.restrict("floegate")
        yield release, vendors, database.close


def test_the_manual_puts_three_vendors_behind_the_chart(stage, shell, cluster):
    install, check = PAGE.take("Install and check")
    with installed_as_the_manual_says(stage, shell, cluster) as (release, vendors, stop_database):
        assert not re.search(r"[0-9a-f]{64}", release.succeed(install)), "a secret in a pod's log"
        assert release.probe("readiness")()
        issuer = requests.get(f"{URL}/.well-known/openid-configuration", timeout=60).json()
        assert issuer["issuer"] == "https://floegate.example"

        # The stand-ins' credentials name no store, which would mean Amazon's.
        before, after = check.split("remote check $remote")
        checked = shell.run(
            f"{before}remote check $remote --storage-endpoint {stage.minio.url}{after}"
        )
        assert re.findall(r"^(\w+) +\w+ +works ", checked, re.MULTILINE) == sorted(vendors)
        login = Login("etl", release.node.secret("clients")["ETL_SECRET"].strip())
        engine = Caller(gateway.Gateway(URL, release.process), "lake", login.token_at(URL))
        for path, vendor in zip(("raw", "curated", "finance"), vendors.values(), strict=True):
            vendor.calls.clear()
            table = engine.pyiceberg().load_table((path, "orders"))
            table.transaction().set_properties(by="etl").commit_transaction()
        assert [{call.who for call in vendor.calls} for vendor in vendors.values()] == [
            {"user/floegate"},
            {databricks.SERVICE_PRINCIPAL},
            {"FLOEGATE as LOADER"},
        ]

        # A mistake fails the upgrade, and the grant that comes with it is not made.
        wrong = "--set settings.grants.etl.role=manage --set settings.remotes.glue.regoin=x"
        helm, job = release.helm(f"{install.strip()} {wrong}")
        assert helm.returncode != 0
        assert "regoin" in job.stdout + job.stderr
        engine.error(403, "POST", "namespaces", json={"namespace": ["raw", "new"]})
        release.succeed("helm rollback floegate 1 --namespace floegate")

        # This is what the readiness probe's patience is for.
        stop_database()
        assert (release.probe("liveness")(), release.probe("readiness")()) == (True, False)
        engine.ok("GET", "namespaces/raw/tables/orders")
        [container] = release.pod["containers"]
        probe = container["readinessProbe"]
        assert {"name": "FLOEGATE_DATABASE_GRACE", "value": "30s"} in container["env"]
        assert (probe["failureThreshold"] - 1) * probe["periodSeconds"] == 30
        release.process.kill()


def test_one_pod_with_tls_keeps_its_tables_drains_and_prunes(shell, cluster, monkeypatch):
    write_certificate(shell.folder, "floegate.single.svc")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(shell.folder / "cert.pem"))
    chain, key = ((shell.folder / name).read_text() for name in ("cert.pem", "key.pem"))
    values = EVERYTHING | SQLITE | {"service": {}, "monitoring": {}}
    values["gateway"] = values["gateway"] | {"drainDelaySeconds": 2}
    shell.write("values.yaml", yaml.safe_dump(values))
    install = "helm upgrade --install floegate deploy/chart -n single --values values.yaml"
    with ExitStack() as stack:
        release = Release(shell, cluster, "single", stack)
        certificate = {"tls.crt": chain, "tls.key": key, "ca.crt": chain}
        release.create_secrets(logins={"unused": "unused"}, certificate=certificate)
        release.succeed(install)
        caller = manager_of_scratch(release.process, "https://127.0.0.1:8181")
        assert create_orders(caller).ok

        is_ready = release.probe("readiness")
        assert is_ready()
        release.process.terminate()
        eventually(lambda: not is_ready())
        caller.ok("GET", ORDERS)
        assert release.process.wait(release.pod["terminationGracePeriodSeconds"]) == 0

        release.start_gateway()
        caller.ok("GET", ORDERS)
        release.succeed(install)
        caller.error(401, "GET", ORDERS)


def test_a_pod_verifies_its_database_and_takes_no_table_that_would_vanish(shell, cluster):
    values = IMAGE | {"settings": EVERYTHING["settings"], "gateway": {"drainDelaySeconds": 0}}
    shell.write("values.yaml", yaml.safe_dump(values | {"secretFiles": {"secrets": ["logins"]}}))
    options = "sslmode=verify-full&sslrootcert=/etc/floegate/secrets/database-ca.pem"
    folder = folder_in(shell.home)
    with postgres.start(folder, 5432, "a", "b", "c"), ExitStack() as stack:
        release = Release(shell, cluster, "stateless", stack)
        release.create_secrets(
            floegate={"database-url": f"postgres://a:b@127.0.0.1/c?{options}"},
            logins={"database-ca.pem": (folder / "cert.pem").read_text()},
        )
        release.succeed("helm install floegate deploy/chart -n stateless --values values.yaml")
        refusal = create_orders(manager_of_scratch(release.process))
        assert "Read-only file system" in refusal.json()["error"]["message"]


def test_the_termination_grace_outlasts_the_gateways_own_limits(shell):
    source = (CHECKOUT / "src/server/mod.rs").read_text()
    limits = re.findall(
        r"const (?:DRAIN|CLOSE)_LIMIT: Duration = Duration::from_secs\((\d+)", source
    )
    drain, close = map(int, limits)
    pod = pod_of(render(shell, IMAGE | {"gateway": {"drainDelaySeconds": 60}})["Deployment"])
    assert pod["terminationGracePeriodSeconds"] > 60 + drain + close
    service = yaml.safe_load((CHECKOUT / "deploy/compose.yaml").read_text())["services"]["gateway"]
    assert int(service["stop_grace_period"].removesuffix("s")) > 3 + drain + close


# Alerts and the dashboard


def selectors(text):
    return set(re.findall(r"\b(?:floegate_\w+|up)\b(?:\{.*?\})?", text))


def test_promtool_passes_the_rules_and_each_has_a_case(shell):
    shell.run(f"promtool check rules --lint-fatal {ALERTS}")
    shell.run(f"promtool test rules {ALERTS.with_suffix('.test.yaml')}")
    cases = yaml.safe_load(ALERTS.with_suffix(".test.yaml").read_text())["tests"]
    checks = [check for case in cases for check in case["alert_rule_test"]]
    firing = {check["alertname"] for check in checks if check.get("exp_alerts")}
    assert firing == set(re.findall(r"- alert: (\w+)", ALERTS.read_text()))


@contextmanager
def under_traffic(folder):
    """Gives a gateway, and a round of calls to a remote that cannot create namespaces."""

    def fail(request, reply):
        return Reply(500) if request.path.endswith("/namespaces") else reply

    with (
        gateway.start(folder_in(folder)) as server,
        gateway.start(folder_in(folder)) as behind,
        proxy.start(behind.url, fail) as address,
    ):
        behind.add_remote("finance", None)
        direct = Caller(behind, "finance", behind.add_manager("finance").token_at(behind.url))
        create_orders(direct).raise_for_status()
        login = {"type": "bearer", "token": direct.token}
        remote = {"kind": "rest", "uri": address, "warehouse": "finance", "writer": login}
        server.put_remote("finance", remote)
        caller = Caller(server, "finance", server.add_manager("finance").token_at(server.url))

        def one_round():
            caller.ok("GET", ORDERS)
            caller.error(404, "GET", "namespaces/sales/tables/none")
            caller.error(500, "POST", "namespaces", json={"namespace": [token_hex(4)]})

        yield server, one_round


@pytest.fixture(scope="module")
def scraped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("monitoring")
    with (
        under_traffic(folder) as (server, one_round),
        prometheus.start(folder, server.url, ALERTS) as monitor,
    ):
        eventually(lambda: one_round() or monitor.values("count_over_time(up[1m]) > 10"))
        yield monitor


def test_the_alerts_select_real_series_and_an_unclear_write_fires(scraped):
    rules = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
    used = selectors("\n".join(rule["expr"] for rule in rules))
    assert [selector for selector in used if not scraped.values(selector)] == []

    def states():
        return {
            each["labels"]["alertname"]: each["state"] for each in scraped.get("alerts")["alerts"]
        }

    expected = {"FloegateWriteUnclear": "firing", "FloegateRequestsFailing": "pending"}
    eventually(lambda: expected.keys() <= states().keys())
    assert states() == expected


def test_each_query_of_the_dashboard_has_data(scraped):
    panels = json.loads(DASHBOARD.read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel.get("targets", ())]
    values = {"job": "floegate", "instance": ".*", "remote": "finance", "__rate_interval": "1m"}
    for query in (re.sub(r"\$(\w+)", lambda name: values[name[1]], each) for each in queries):
        # Its selectors too, since `or vector(0)` has data whatever they are.
        for expression in (query, *selectors(query)):
            assert any(map(math.isfinite, scraped.values(expression))), expression

    shown = {re.sub(r"_bucket.*|\{.*", "", each) for each in selectors("\n".join(queries))}
    names = scraped.get("label/__name__/values")
    served = {re.sub("_(bucket|sum|count)$", "", name) for name in names if "floegate_" in name}
    assert shown == served | {"up"}
