"""Three replicas behind nginx, each started as its pod would be, with one PostgreSQL."""

import json
import os
import secrets
import shutil
import subprocess
import threading
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.client import HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from conftest import REPOSITORY

pytestmark = pytest.mark.deploy
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{
  access_log off;
  upstream toolcrib {{ {servers} keepalive 32; }}
  server {{
    listen 127.0.0.1:{port};
    location / {{
      proxy_pass http://toolcrib; proxy_http_version 1.1; proxy_set_header Connection "";
    }}
  }}
}}
"""


class Model(BaseHTTPRequestHandler):
    """Calls a tool if it is told `act`, and otherwise repeats what it was told."""

    def do_POST(self):
        said = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"][-1]
        function = {"name": "text__diff", "arguments": '{"old": "a", "new": "b"}'}
        delta, reason = {"content": said["content"]}, "stop"
        if said["content"] == "act":
            delta, reason = {"tool_calls": [{"index": 0, "id": "1", "function": function}]}, None
        chunks = [{"delta": delta}, {"delta": {}, "finish_reason": reason or "tool_calls"}]
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        with suppress(OSError):
            for chunk in chunks:
                self.wfile.write(f"data: {json.dumps({'choices': [chunk]})}\n\n".encode())
            self.wfile.write(b"data: [DONE]\n\n")

    def log_message(self, *_):
        pass


class Cluster:
    def __init__(self, project, start, ports):
        self.project, self.start, self.processes = project, start, {}
        self.front, *self.ports = ports
        self.token, self.other = (self.add_user() for _ in range(2))

    def add_user(self):
        return self.project.run("token", "add", secrets.token_hex(8)).stdout.strip()

    def start_replica(self, port):
        home = self.project.folder.parent / secrets.token_hex(8)
        environment = os.environ | {"XDG_DATA_HOME": str(home), "XDG_STATE_HOME": str(home)}
        program = ["toolcrib", f"--config={self.project.folder}/toolcrib.toml"]
        for step in ("fetch", "validate"):
            subprocess.run([*program, step], env=environment, check=True)
        self.processes[port] = self.start(
            port, *program, "serve", f"--http={port}", env=environment
        )

    def open(self, port, path, body=None, token=None, method=None):
        headers = {
            "authorization": f"Bearer {token or self.token}",
            "content-type": "application/json",
            "accept": "application/json, text/event-stream",
        }
        url, data = f"http://127.0.0.1:{port}{path}", body and json.dumps(body).encode()
        try:
            return urllib.request.urlopen(urllib.request.Request(url, data, headers, method=method))
        except urllib.error.HTTPError as refusal:
            return refusal

    def status(self, *request, **options):
        with self.open(*request, **options) as response:
            return response.status

    def json(self, *request):
        with self.open(*request) as response:
            assert response.status == 200, response.read()
            return json.load(response)

    def chat(self, port, message):
        with self.open(port, "/chat", {"message": message}) as response:
            if response.status != 200:
                raise HTTPException(response.status)
            yield from (json.loads(line[6:]) for line in response if line.startswith(b"data: "))

    def waiting_chat(self, port):
        """A chat's remaining events, its thread, and what would approve its call."""
        events = self.chat(port, "act")
        created = next(events)
        asked = next(e["item"] for e in events if "server_label" in e.get("item", {}))
        ids = {"streamId": created["streamId"], "approvalId": asked["id"]}
        return events, created["threadId"], ids | {"decision": "approve"}


@pytest.fixture
def cluster(project, tmp_path, start, free_port, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", os.environ["TOOLCRIB_TEST_DATABASE"])
    origin = tmp_path / "text"
    origin.mkdir()
    shutil.copy(Path(os.environ["SAMPLES"]) / "text.wasm", origin)
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for words in (["init"], ["add", "."], ["commit", "--message=First"]):
        subprocess.run([*git, *words], cwd=origin, check=True)
    project.run("add", origin)
    project.write("agents/a.md", "---\ndefault: true\nplugins: [text]\n---\n")
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as model:
        threading.Thread(target=model.serve_forever, args=[0.01], daemon=True).start()
        config = (REPOSITORY / "deploy/toolcrib.toml").read_text()
        config += f"[model.default]\nurl = 'http://127.0.0.1:{model.server_port}'\nname = 'any'\n"
        project.config(config + "[plugin.text]\neffects.diff = 'write'\n")
        cluster = Cluster(project, start, [free_port() for _ in range(4)])
        for port in cluster.ports:
            cluster.start_replica(port)
        servers = " ".join(f"server 127.0.0.1:{port} max_fails=0;" for port in cluster.ports)
        (tmp_path / "nginx.conf").write_text(NGINX.format(servers=servers, port=cluster.front))
        start(cluster.front, "nginx", "-p", tmp_path, "-c", "nginx.conf")
        yield cluster
        model.shutdown()


@contextmanager
def repeating(*jobs):
    """Keeps doing each job on a thread of its own, and fails if one does."""
    done = threading.Event()

    def repeat(job):
        while not done.is_set():
            job()

    with ThreadPoolExecutor(len(jobs)) as pool:
        running = [pool.submit(repeat, job) for job in jobs]
        try:
            yield
        finally:
            done.set()
            for job in running:
                job.result()


def test_a_chat_begun_on_one_is_approved_on_a_second_and_read_on_a_third(cluster):
    first, second, third = cluster.ports
    events, thread, approval = cluster.waiting_chat(first)
    assert cluster.status(second, "/approve", approval, token=cluster.other) == 404
    assert cluster.status(third, "/chat", {"message": "more", "threadId": thread}) == 409
    assert cluster.status(third, f"/threads/{thread}", method="DELETE") == 409
    assert [cluster.status(port, "/approve", approval) for port in (second, third)] == [200, 404]
    assert "+b" in list(events)[-1]["response"]["output_text"]
    roles = [message["role"] for message in cluster.json(third, f"/threads/{thread}")["messages"]]
    assert roles == ["user", "assistant", "tool", "assistant"]

    events, _, approval = cluster.waiting_chat(first)
    stream = {"streamId": approval["streamId"]}
    assert cluster.status(second, "/cancel", stream, token=cluster.other) == 404
    assert cluster.status(second, "/cancel", stream) == 200
    assert list(events)[-1]["response"]["status"] == "cancelled"


def test_the_stream_limit_is_for_all_replicas_together(cluster):
    with ThreadPoolExecutor(60) as pool:
        chat = {"message": "act"}
        responses = list(pool.map(lambda _: cluster.open(cluster.front, "/chat", chat), range(60)))
    assert sorted(response.status for response in responses) == [200] * 5 + [429] * 55


def test_a_kill_loses_no_thread_and_frees_its_streams(cluster, eventually):
    victim, survivor, _ = cluster.ports
    held = [cluster.waiting_chat(victim) for _ in range(2)]
    lengths = {thread: 1 for _, thread, _ in held}

    def chat():
        with suppress(OSError, HTTPException, ValueError):
            for event in cluster.chat(cluster.front, "hello"):
                if "response" in event:
                    thread = event["response"]["metadata"]["threadId"]
                    lengths[thread] = 2 if event["type"] == "response.completed" else 1

    with repeating(chat, chat, chat):
        eventually(lambda: len(lengths) > 50)
        cluster.processes[victim].kill()
        eventually(lambda: len(lengths) > 100)
    eventually(lambda: cluster.json(survivor, "/info")["streams"] == 0)
    for thread, length in lengths.items():
        assert len(cluster.json(cluster.front, f"/threads/{thread}")["messages"]) >= length
    assert cluster.status(survivor, "/approve", held[0][2]) == 404
    assert cluster.status(survivor, "/chat", {"message": "more", "threadId": held[0][1]}) == 200


def test_runs_stop_when_the_database_forgets_their_replica(cluster):
    events, _, _ = cluster.waiting_chat(cluster.ports[0])
    end = "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory'"
    subprocess.run(["psql", os.environ["DATABASE_URL"], "--command", end], check=True)
    assert list(events)[-1]["response"]["status"] == "cancelled"
    assert list(cluster.chat(cluster.ports[0], "again"))[-1]["response"]["output_text"] == "again"


def test_a_rolling_restart_fails_no_call(cluster, eventually):
    answered = []

    def call():
        params = {"name": "text__stats", "arguments": {"text": "two words"}}
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        result = cluster.json(cluster.front, "/mcp", request)["result"]
        assert result["structuredContent"]["words"] == 2
        answered.append(result)

    def chat():
        assert list(cluster.chat(cluster.front, "hello"))[-1]["response"]["output_text"] == "hello"

    with repeating(call, call, chat, chat):
        for port in cluster.ports:
            answered.clear()
            eventually(lambda: len(answered) > 50)
            cluster.processes[port].terminate()
            assert cluster.processes[port].wait() == 0
            cluster.start_replica(port)


def test_a_plugin_that_keeps_state_needs_sticky_routing(project):
    config = "http.database = 'postgres://127.0.0.1:1/none'\nplugin.text.isolation = 'caller'\n"
    project.config(config)
    (project.folder / "plugins").mkdir()
    shutil.copy(Path(os.environ["SAMPLES"]) / "text.wasm", project.folder / "plugins")
    assert "sticky = true" in project.run("validate", status=2).stderr
    project.config(config + "http.sticky = true")
    project.run("validate")
