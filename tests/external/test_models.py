"""What Toolcrib sends to models and answers to clients, against the types of the official SDKs."""

import json
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from anthropic.types import RawMessageStreamEvent
from anthropic.types import message_create_params as messages
from openai.types.chat import ChatCompletionChunk
from openai.types.chat import completion_create_params as completions
from openai.types.responses import Response, ResponseStreamEvent
from openai.types.responses import response_create_params as responses
from pydantic import TypeAdapter

CALL = {"name": "x__picture", "arguments": "{}"}


def chat_reply(calls):
    call = {"index": 0, "id": "a", "type": "function", "function": CALL}
    delta = {"content": "Looking.", "tool_calls": [call]} if calls else {"content": "Done."}
    choice = {"index": 0, "delta": delta, "finish_reason": "tool_calls" if calls else "stop"}
    chunk = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    return ChatCompletionChunk, [chunk | {"choices": [choice]}]


def anthropic_reply(calls):
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "s"}
    use = {"type": "tool_use", "id": "a", "name": CALL["name"], "input": {}}
    blocks = [thinking, use] if calls else [{"type": "text", "text": "Done."}]
    starts = [
        {"type": "content_block_start", "index": index, "content_block": block}
        for index, block in enumerate(blocks)
    ]
    reason = {"stop_reason": "tool_use" if calls else "end_turn"}
    end = {"type": "message_delta", "delta": reason, "usage": {"output_tokens": 1}}
    return RawMessageStreamEvent, [*starts, end]


def responses_reply(calls):
    reasoning = {"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": "e"}
    text = {"type": "output_text", "text": "Done.", "annotations": []}
    said = {"type": "message", "id": "m", "role": "assistant", "status": "completed"}
    call = {"type": "function_call", "id": "fc", "call_id": "a"} | CALL
    output = [reasoning, said | {"content": [text]}] + ([call] if calls else [])
    response = {"id": "r", "object": "response", "created_at": 1, "model": "m", "tools": []}
    response |= {"tool_choice": "auto", "parallel_tool_calls": True}
    response |= {"status": "completed", "output": output}
    end = {"type": "response.completed", "sequence_number": 0, "response": response}
    return ResponseStreamEvent, [end]


APIS = {
    "openai": (chat_reply, completions.CompletionCreateParamsStreaming),
    "anthropic": (anthropic_reply, messages.MessageCreateParamsStreaming),
    "openai-responses": (responses_reply, responses.ResponseCreateParamsStreaming),
}
SERVER = """
from mcp.server.mcpserver import Image, MCPServer

server = MCPServer("x")
server.tool("picture")(lambda: Image(data=b"pixels", format="png"))
server.run()
"""


def read_whole(value):
    """Pydantic checks an `Iterable` only as it is read."""
    if isinstance(value, dict):
        return {key: read_whole(item) for key, item in value.items()}
    is_list = hasattr(value, "__iter__") and not isinstance(value, str)
    return [read_whole(item) for item in value] if is_list else value


@pytest.fixture
def model(project):
    """Starts a model that calls a tool in every other reply. Returns the requests that it gets."""
    servers = []

    def start(api, agent=""):
        asked = []

        class Model(BaseHTTPRequestHandler):
            def do_POST(self):
                asked.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
                kind, events = APIS[api][0](len(asked) % 2)
                self.send_response(400 if "Fail." in json.dumps(asked[-1]) else 200)
                self.end_headers()
                for event in events:
                    TypeAdapter(kind).validate_python(event)
                    self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())

            def log_message(self, *_):
                pass

        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), Model))
        threading.Thread(target=servers[-1].serve_forever, args=[0.01]).start()
        project.write("server.py", SERVER)
        project.write("agents/a.md", f"---\ndefault: true\nplugins: [x]\n{agent}\n---\nHelp.")
        url = f"http://127.0.0.1:{servers[-1].server_port}/v1"
        project.config(
            f"model.default = {{ api = '{api}', url = '{url}', name = 'm' }}\n"
            "mcp.x = { command = 'python', args = ['server.py'], effects.picture = 'read' }\n"
        )
        return asked

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def post(url, route, body):
    request = urllib.request.Request(url.replace("/mcp", route), json.dumps(body).encode())
    with urllib.request.urlopen(request) as response:
        for line in response:
            if line.startswith((b"data: ", b"{")):
                yield json.loads(line.removeprefix(b"data: "))


@pytest.mark.parametrize("api", APIS)
def test_requests_fit_the_sdks_types_and_have_no_other_field(api, model, serve):
    asked, url = model(api), serve("--no-auth")
    created, *_ = post(url, "/chat", {"message": "Look."})
    thread = created["threadId"]
    events = list(post(url, "/chat", {"message": "Again.", "threadId": thread}))
    assert events[-1]["type"] == "response.completed"
    assert len(asked) == 4
    assert "cGl4ZWxz" in json.dumps(asked[1])
    for request in asked:
        assert read_whole(TypeAdapter(APIS[api][1]).validate_python(request)) == request


@pytest.mark.parametrize(
    ("agent", "message", "end"),
    [("", "Look.", "completed"), ("maxSteps: 1", "Look.", "incomplete"), ("", "Fail.", "failed")],
)
def test_events_fit_the_openai_packages_types(agent, message, end, model, serve):
    model("openai", agent)
    events = list(post(serve("--no-auth"), "/chat", {"message": message}))
    assert events[-1]["type"] == f"response.{end}"
    for event in events:
        TypeAdapter(ResponseStreamEvent).validate_python(event)


def test_a_request_for_approval_and_a_cancelled_run_fit_too(model, project, serve):
    model("openai")
    config = (project.folder / "toolcrib.toml").read_text()
    project.config(config.replace(", effects.picture = 'read'", ""))
    url, stream = serve("--no-auth"), None
    for event in post(url, "/chat", {"message": "Look."}):
        parsed = TypeAdapter(ResponseStreamEvent).validate_python(event)
        stream = stream or event["streamId"]
        if (
            parsed.type == "response.output_item.done"
            and parsed.item.type == "mcp_approval_request"
        ):
            list(post(url, "/cancel", {"streamId": stream}))
    assert parsed.response.status == "cancelled"


def test_a_response_goes_back_in_as_input(model, serve):
    asked, url = model("openai"), serve("--no-auth")
    question = [{"role": "user", "content": "Look."}]
    response = Response.model_validate(next(post(url, "/invocations", {"input": question})))
    earlier = [item.model_dump() for item in response.output]
    next(post(url, "/invocations", {"input": question + earlier + question}))
    said = [message["content"] for message in asked[2]["messages"]]
    assert said == ["Help.", "Look.", "Looking.\n\nDone.", "Look."]
