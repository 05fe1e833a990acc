import json
import os
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]


class Project:
    """A folder in which a user runs Toolcrib."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, path, text):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_text(text)

    def config(self, text):
        self.write("toolcrib.toml", text)
        self.run("trust")

    def run(self, *words, status=0):
        command = ["toolcrib", *map(str, words)]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stderr
        return done

    def call(self, tool, *flags, **arguments):
        command = ["toolcrib", "call", tool, json.dumps(arguments), "--json", *flags]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
        assert done.stdout, done.stderr
        return json.loads(done.stdout) | {"stderr": done.stderr}

    def text(self, tool, **arguments):
        result = self.call(tool, **arguments)
        assert not result["isError"], result
        return result["content"][0]["text"]


@pytest.fixture(scope="session", autouse=True)
def own_home(tmp_path_factory):
    for kind in ("CONFIG", "DATA", "STATE"):
        os.environ[f"XDG_{kind}_HOME"] = str(tmp_path_factory.mktemp(kind))


@pytest.fixture
def project(tmp_path):
    (tmp_path / "my projé").mkdir()
    return Project(tmp_path / "my projé")


class Mirror(BaseHTTPRequestHandler):
    """`/CODE/URL` redirects, `/missing` is not found, and any other path says what it was sent."""

    def answer(self):
        body = self.rfile.read(int(self.headers["content-length"] or 0)).decode()
        code, _, rest = self.path[1:].partition("/")
        self.send_response(int(code) if code.isdigit() else 404 if code == "missing" else 200)
        self.send_header("location", rest if "://" in rest else f"/{rest}")
        self.end_headers()
        said = [self.command, self.path, body, self.headers["authorization"]]
        self.wfile.write(" ".join(filter(None, said)).encode())

    do_GET = do_POST = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror():
    servers = []

    def start():
        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), Mirror))
        threading.Thread(target=servers[-1].serve_forever, args=[0.01]).start()
        return f"127.0.0.1:{servers[-1].server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def serve(project):
    """Starts `serve --http` in the project, and returns the URL of its MCP endpoint."""
    servers = []

    def start(*words):
        command = ["toolcrib", "serve", "--http=0", "--log-format=json", *map(str, words)]
        servers.append(subprocess.Popen(command, cwd=project.folder, stderr=subprocess.PIPE))
        url = json.loads(servers[-1].stderr.readline())["url"]
        threading.Thread(target=servers[-1].stderr.read).start()
        return url

    yield start
    for server in servers:
        server.terminate()
        assert server.wait() == 0


@pytest.fixture
def free_port():
    def choose():
        with socket.create_server(("127.0.0.1", 0)) as listener:
            return listener.getsockname()[1]

    return choose


@pytest.fixture
def eventually():
    def wait(holds):
        deadline = time.monotonic() + 120
        while not holds():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    return wait


@pytest.fixture
def start(eventually):
    """Starts a server, waits until it listens at `port`, and ends it after the test."""
    processes = []

    def is_listening(port):
        assert processes[-1].poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    def run(port, *command, **options):
        processes.append(subprocess.Popen(list(map(str, command)), **options))
        eventually(lambda: is_listening(port))
        return processes[-1]

    yield run
    for process in processes:
        process.kill()
        process.wait()
