"""The Kubernetes manifests against a real API server, and the workflow against its linter."""

import json
import re
import subprocess

import pytest
from conftest import REPOSITORY

pytestmark = pytest.mark.deploy


def test_a_cluster_that_restricts_pods_accepts_the_manifests(
    tmp_path, start, free_port, eventually
):
    store, peer, port = free_port(), free_port(), free_port()
    store_url, key = f"http://127.0.0.1:{store}", tmp_path / "key.pem"
    etcd = [f"--listen-client-urls={store_url}", f"--advertise-client-urls={store_url}"]
    start(store, "etcd", *etcd, f"--listen-peer-urls=http://127.0.0.1:{peer}", cwd=tmp_path)
    subprocess.run(["openssl", "genrsa", "-out", key], check=True)
    (tmp_path / "tokens").write_text("secret,admin,1,system:masters\n")
    options = {
        "etcd-servers": store_url,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "endpoint-reconciler-type": "none",
        "secure-port": port,
        "cert-dir": tmp_path,
        "token-auth-file": tmp_path / "tokens",
        "service-account-issuer": "test",
        "service-account-key-file": key,
        "service-account-signing-key-file": key,
    }
    start(port, "kube-apiserver", *(f"--{name}={value}" for name, value in options.items()))

    def kubectl(*words, check=True):
        command = ["kubectl", f"--server=https://127.0.0.1:{port}", "--token=secret"]
        command += [f"--certificate-authority={tmp_path}/apiserver.crt", f"--cache-dir={tmp_path}"]
        command += ["--warnings-as-errors", *words]
        return subprocess.run(command, stdout=subprocess.PIPE, check=check).stdout

    eventually(lambda: kubectl("get", "--raw=/readyz", check=False) == b"ok")
    kubectl("label", "namespace", "default", "pod-security.kubernetes.io/warn=restricted")
    applied = json.loads(kubectl("apply", "-k", REPOSITORY / "deploy", "--output=json"))
    kinds = "ConfigMap Deployment HorizontalPodAutoscaler NetworkPolicy PodDisruptionBudget Service"
    assert sorted(item["kind"] for item in applied["items"]) == kinds.split()

    specs = {item["kind"]: item.get("spec") for item in applied["items"]}
    policy, pods = specs["NetworkPolicy"], specs["Deployment"]["template"]["metadata"]["labels"]
    assert (policy["podSelector"], policy["policyTypes"]) == ({"matchLabels": pods}, ["Ingress"])
    labelled = {"key": "toolcrib-client", "operator": "In", "values": ["true"]}
    (rule,) = policy["ingress"]
    assert rule["from"] == [{"podSelector": {"matchExpressions": [labelled]}}]


def test_no_example_trusts_a_whole_network_of_proxies():
    files = [*REPOSITORY.glob("docs/*.md"), *REPOSITORY.glob("deploy/*.toml")]
    texts = "\n".join(file.read_text() for file in files)
    examples = re.findall(r"^trusted_proxies = (\[.*?\])", texts, re.MULTILINE)
    assert examples
    assert [example for example in examples if "/" in example] == []


def test_the_workflow_is_valid():
    subprocess.run(["actionlint"], cwd=REPOSITORY, check=True)
