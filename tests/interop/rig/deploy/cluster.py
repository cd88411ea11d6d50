"""A real Kubernetes API server, and the little of a kubelet that the chart's pods need."""

import base64
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from secrets import token_hex
from signal import SIGKILL
from tempfile import mkdtemp
from typing import Any

import requests

from rig.certificate import write_certificate
from rig.deploy.container import Container, Mount, give
from rig.deploy.tools import KUBERNETES
from rig.process import answers, free_port, loopback_url, running
from rig.wire import Json

GROUPS = {"deployments": "apis/apps/v1", "jobs": "apis/batch/v1"}


@dataclass(frozen=True)
class Cluster:
    url: str
    folder: Path
    token: str

    @property
    def kubeconfig(self) -> Path:
        return self.folder / "kubeconfig"

    def call(self, method: str, namespace: str, path: str, body: Json | None = None) -> Any:
        """Gives None for what does not exist."""
        group = GROUPS.get(path.partition("/")[0], "api/v1")
        kind = "merge-patch+json" if method == "PATCH" else "json"
        reply = requests.request(
            method,
            f"{self.url}/{group}/namespaces/{namespace}/{path}".rstrip("/"),
            json=body,
            headers={
                "Authorization": f"Bearer {self.token}",
                "Content-Type": f"application/{kind}",
            },
            verify=str(self.folder / "cert.pem"),
            timeout=60,
        )
        if method == "GET" and reply.status_code == 404:
            return None
        if not reply.ok:
            raise RuntimeError(f"{method} {path}: {reply.text}")
        return reply.json()

    def restrict(self, namespace: str) -> None:
        """Enforces the strictest pod security, and adds the account that a controller would."""
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.call("PATCH", namespace, "", {"metadata": {"labels": labels}})
        self.call("POST", namespace, "serviceaccounts", {"metadata": {"name": "default"}})

    def admit(self, namespace: str, owner: Json) -> Json:
        """The pod of a Deployment or a Job, as admission leaves it."""
        template = owner["spec"]["template"]
        pod = template | {"metadata": template["metadata"] | {"name": "pod"}}
        return dict(self.call("POST", namespace, "pods?dryRun=All", pod))

    def roll_out(self, deployment: Json) -> None:
        counts = ("replicas", "updatedReplicas", "readyReplicas", "availableReplicas")
        status = dict.fromkeys(counts, deployment["spec"]["replicas"])
        status["observedGeneration"] = deployment["metadata"]["generation"]
        done = {"status": "True", "reason": "NewReplicaSetAvailable"}
        status["conditions"] = [{"type": kind, **done} for kind in ("Available", "Progressing")]
        self._report("deployments", deployment, status)

    def end_job(self, job: Json, has_succeeded: bool) -> None:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        kinds = ("SuccessCriteriaMet", "Complete") if has_succeeded else ("FailureTarget", "Failed")
        status: Json = {
            "startTime": now,
            "conditions": [{"type": k, "status": "True"} for k in kinds],
        }
        if has_succeeded:
            status["completionTime"] = now
        self._report("jobs", job, status)

    def _report(self, plural: str, owner: Json, status: Json) -> None:
        name, namespace = owner["metadata"]["name"], owner["metadata"]["namespace"]
        self.call("PATCH", namespace, f"{plural}/{name}/status", {"status": status})


@dataclass(frozen=True)
class Node:
    cluster: Cluster
    namespace: str
    folder: Path
    # Signs a service account's token for an audience.
    sign: Callable[[str], str]

    def containers(self, owner: Json) -> list[Container]:
        """Those of a Deployment's or a Job's pod, in the order in which they start."""
        pod = self.cluster.admit(self.namespace, owner)["spec"]
        context = pod["securityContext"]
        volumes = {each["name"]: self._volume(each, context["fsGroup"]) for each in pod["volumes"]}
        services = self._get("services")["items"]
        return [
            Container(
                Path(mkdtemp(dir=self.folder)),
                env=self._variables(container),
                mounts={
                    mount["mountPath"]: Mount(volumes[mount["name"]], mount.get("readOnly", False))
                    for mount in container["volumeMounts"]
                },
                hosts=[f"{each['metadata']['name']}.{self.namespace}.svc" for each in services],
                args=container["args"],
                user=f"{context['runAsUser']}:{context['runAsGroup']}",
            )
            for container in (*pod.get("initContainers", ()), *pod["containers"])
        ]

    def _get(self, path: str) -> Any:
        if found := self.cluster.call("GET", self.namespace, path):
            return found
        raise LookupError(f"the pod needs {path}, which does not exist")

    def secret(self, name: str) -> dict[str, str]:
        data = self._get(f"secrets/{name}")["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def _variables(self, container: Json) -> dict[str, str]:
        variables: dict[str, str] = {}
        for source in container.get("envFrom", ()):
            variables |= self.secret(source["secretRef"]["name"])
        for each in container["env"]:
            key = each.get("valueFrom", {}).get("secretKeyRef")
            variables[each["name"]] = self.secret(key["name"])[key["key"]] if key else each["value"]
        return variables

    def _volume(self, volume: Json, group: int) -> Path:
        [(kind, source)] = [item for item in volume.items() if item[0] != "name"]
        folder = Path(mkdtemp(dir=self.folder))
        if kind == "persistentVolumeClaim":
            claim = self._get(f"persistentvolumeclaims/{source['claimName']}")
            folder = self.folder / claim["metadata"]["uid"]
            folder.mkdir(exist_ok=True)
        for name, text in self._files(kind, source).items():
            (folder / name).write_text(text)
            give(folder / name, 0, group, source["defaultMode"])
        give(folder, 0, group, 0o2775)
        return folder

    def _files(self, kind: str, source: Json) -> dict[str, str]:
        files: dict[str, str] = {}
        match kind:
            case "projected":
                for part in source["sources"]:
                    files |= self._files(*part.popitem())
            case "serviceAccountToken":
                files = {source["path"]: self.sign(source["audience"])}
            case "secret":
                files = self.secret(source.get("secretName") or source["name"])
            case "configMap":
                files = self._get(f"configmaps/{source['name']}")["data"]
        return {item["path"]: files[item["key"]] for item in source.get("items", ())} or files


@contextmanager
def start(folder: Path) -> Iterator[Cluster]:
    port, store, peers = free_port(), loopback_url(free_port()), loopback_url(free_port())
    cluster = Cluster(f"https://127.0.0.1:{port}", folder, token_hex())
    write_certificate(folder)
    (folder / "tokens").write_text(f"{cluster.token},admin,1,system:masters\n")
    server = {"server": cluster.url, "certificate-authority": str(folder / "cert.pem")}
    config = {
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": cluster.token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    cluster.kubeconfig.write_text(json.dumps(config))
    cluster.kubeconfig.chmod(0o600)
    (folder / "etcd").mkdir()
    etcd = [
        str(KUBERNETES.home / "bin/etcd"),
        *(f"--listen-client-urls={store}", f"--advertise-client-urls={store}"),
        *(f"--listen-peer-urls={peers}", "--unsafe-no-fsync"),
    ]
    api = [
        str(KUBERNETES.home / "bin/kube-apiserver"),
        *(f"--etcd-servers={store}", "--bind-address=127.0.0.1", f"--secure-port={port}"),
        *("--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
        *("--tls-cert-file=cert.pem", "--tls-private-key-file=key.pem"),
        *("--token-auth-file=tokens", "--authorization-mode=RBAC"),
        *("--service-account-key-file=cert.pem", "--service-account-signing-key-file=key.pem"),
        *(f"--service-account-issuer={cluster.url}", "--service-cluster-ip-range=192.0.2.0/24"),
    ]
    is_ready = answers(f"{cluster.url}/readyz", trusting=folder / "cert.pem")
    with (
        running(etcd, folder / "etcd", answers(f"{store}/health"), stop=SIGKILL),
        running(api, folder, is_ready, stop=SIGKILL),
    ):
        yield cluster
