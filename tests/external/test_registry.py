"""`push` and `add`, with a real OCI registry that asks for a password."""

import base64
import hashlib
import json
import os
import shutil
import urllib.request
from pathlib import Path

import bcrypt
import pytest

pytestmark = pytest.mark.deploy
SAMPLES = Path(os.environ["SAMPLES"])
LOGIN = base64.b64encode(b"ada:secret").decode()


@pytest.fixture
def registry(tmp_path, start, free_port, monkeypatch):
    port = free_port()
    (tmp_path / "users").write_bytes(b"ada:" + bcrypt.hashpw(b"secret", bcrypt.gensalt(4)))
    config = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(tmp_path / "store")}},
        "http": {"addr": f"127.0.0.1:{port}"},
        "auth": {"htpasswd": {"realm": "test", "path": str(tmp_path / "users")}},
    }
    (tmp_path / "registry.yml").write_text(json.dumps(config))
    start(port, "docker-registry", "serve", tmp_path / "registry.yml")
    logins = {"auths": {f"127.0.0.1:{port}": {"auth": LOGIN}}}
    (tmp_path / "config.json").write_text(json.dumps(logins))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "first"))
    return f"127.0.0.1:{port}"


def get(registry, path):
    accept = "application/vnd.oci.image.manifest.v1+json"
    headers = {"authorization": f"Basic {LOGIN}", "accept": accept}
    request = urllib.request.Request(f"http://{registry}/v2/{path}", headers=headers)
    with urllib.request.urlopen(request) as response:
        return json.load(response)


def test_a_component_has_the_wasm_layout_and_stays_pinned(project, registry, tmp_path, monkeypatch):
    reference = f"{registry}/acme/text:1"
    project.run("push", SAMPLES / "text.wasm", reference)
    manifest = get(registry, "acme/text/manifests/1")
    config = get(registry, f"acme/text/blobs/{manifest['config']['digest']}")
    digest = hashlib.sha256((SAMPLES / "text.wasm").read_bytes()).hexdigest()
    assert manifest["config"]["mediaType"] == "application/vnd.wasm.config.v0+json"
    assert [layer["mediaType"] for layer in manifest["layers"]] == ["application/wasm"]
    assert (config["os"], config["layerDigests"]) == ("wasip2", [f"sha256:{digest}"])
    assert config["component"]["exports"] == ["toolcrib:plugin/toolkit@0.1.0"]

    assert "@sha256:" in project.run("add", reference).stderr
    project.run("push", SAMPLES / "json.wasm", reference)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "second"))
    project.run("fetch")
    assert project.call("text.stats", text="two words")["structuredContent"]["words"] == 2
    lock = (project.folder / "toolcrib.lock").read_text()
    assert "updated" in project.run("update").stderr
    project.write("toolcrib.lock", lock)

    (blob,) = (tmp_path / "store").glob(f"**/blobs/sha256/*/{digest}/data")
    blob.write_bytes(blob.read_bytes()[:-1] + b"\xff")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "third"))
    assert "digest" in project.run("fetch", status=2).stderr
    assert "toolcrib trust" in project.run("update", status=2).stderr
    project.run("trust")
    project.run("update")
    assert "text.stats" not in project.run("list").stdout


def test_a_folder_goes_with_its_parts_and_without_its_secrets(project, registry, tmp_path):
    folder, reference = tmp_path / "release", f"{registry}/release:1"
    shutil.copytree(SAMPLES / "release", folder)
    (folder / ".env").write_text("KEY=1")
    assert ".env" in project.run("push", folder, reference).stderr
    project.run("add", reference)
    (added,) = json.loads(project.run("validate", "--json").stdout)["plugins"]
    assert all(added[part] for part in ("tools", "skills", "commands", "agents"))
    assert not (Path(added["root"]) / ".env").exists()

    (tmp_path / "config.json").unlink()
    for command in (["update"], ["push", folder, reference]):
        assert f"docker login {registry}" in project.run(*command, status=2).stderr
