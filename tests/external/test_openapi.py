"""The agents' routes against their own OpenAPI document."""

import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
    "negative_data_rejection",
    "ignored_auth",
    "use_after_free",
]


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        chunk = {"choices": [{"index": 0, "delta": {"content": "Yes."}, "finish_reason": "stop"}]}
        self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def model():
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


def test_no_reply_is_an_error_of_ours_or_outside_the_document(project, serve, model):
    project.write("agents/helper.md", "---\ndescription: Helps.\n---\nYou help.")
    project.config(f"[model.default]\nurl = '{model}'\nname = 'any'")
    token = project.run("token", "add", "tester").stdout.strip()
    document = serve().replace("/mcp", "/openapi.json")
    command = ["schemathesis", "run", document, "--header", f"Authorization: Bearer {token}"]
    command += ["--checks", ",".join(CHECKS), "--seed", "1", "--max-examples", "50"]
    subprocess.run(command, cwd=project.folder, check=True)
