"""HTTP requests, to the servers that the user has granted. `urllib.request` works too."""

import json as jsonlib
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass
from email.message import Message
from http.client import responses
from io import BytesIO
from typing import Any, Self
from urllib.error import HTTPError, URLError
from urllib.parse import quote, urldefrag, urlsplit
from urllib.response import addinfourl

from . import _host
from ._output import InvalidArguments, ToolError
from ._shapes import to_json

_QUOTED_CHARACTERS = 300


@dataclass(frozen=True)
class Response:
    """A whole response. `url` is where it came from, after any redirects."""

    url: str
    status: int
    headers: Message
    body: bytes

    def text(self) -> str:
        """The body as UTF-8, with U+FFFD for anything that is not."""
        return self.body.decode(errors="replace")

    def json(self) -> Any:
        """The body as JSON."""
        return jsonlib.loads(self.body)

    def success(self) -> Self:
        """Raises an error that quotes the start of the body, if the status is 400 or more."""
        if self.status >= 400:
            start = self.text()[:_QUOTED_CHARACTERS].strip()
            raise ToolError(f"{self.url} answered {self.status}: {start}")
        return self


def get(url: str, headers: Mapping[str, str] | None = None) -> Response:
    """Gets a URL. A status of 400 or more is an error."""
    return request("GET", url, headers).success()


def post(url: str, json: object, headers: Mapping[str, str] | None = None) -> Response:
    """Posts JSON to a URL. A status of 400 or more is an error."""
    headers = {"Content-Type": "application/json", **(headers or {})}
    return request("POST", url, headers, to_json(json).encode()).success()


def request(
    method: str, url: str, headers: Mapping[str, str] | None = None, body: bytes | None = None
) -> Response:
    """Sends a request, and follows redirects. Any status is a response."""
    if urlsplit(url).scheme not in ("http", "https"):
        raise InvalidArguments(f"`{url}` is not a URL that starts with https:// or http://")
    try:
        answer = opener.open(urllib.request.Request(url, body, dict(headers or {}), method=method))
    except HTTPError as error:
        answer = error
    except URLError as error:
        raise ToolError(f"cannot reach {url}: {error.reason}") from None
    with answer:
        return Response(answer.url, answer.code, answer.headers, answer.read())


class _ThroughTheHost(urllib.request.BaseHandler):
    def http_open(self, request: urllib.request.Request) -> addinfourl:
        host = _host.bindings
        if not host:
            raise URLError("a native test has no network")
        url = quote(urldefrag(request.full_url).url, safe="%/:?@!$&'()*+,;=[]")
        headers = [(name, value.encode()) for name, value in request.header_items()]
        try:
            answer = host.send(host.Request(request.get_method(), url, headers, _body(request)))
        except host.Err as error:
            raise URLError(error.value) from None
        fields = Message()
        for name, value in answer.headers:
            fields[name] = value.decode("latin-1")
        response = addinfourl(BytesIO(answer.body), fields, request.full_url, answer.status)
        vars(response)["msg"] = responses.get(answer.status, "")
        return response

    https_open = http_open


def _body(request: urllib.request.Request) -> bytes:
    if not isinstance(request.data, bytes | None):
        raise TypeError("a request's body has to be bytes")
    return request.data or b""


class _Redirects(urllib.request.HTTPRedirectHandler):
    """Unlike urllib's own, keeps the method at a 307 or 308, and credentials at their origin."""

    def redirect_request(
        self, req: urllib.request.Request, fp: Any, code: int, msg: str, headers: Any, newurl: str
    ) -> urllib.request.Request:
        method, body, dropped = req.get_method(), req.data, set()
        if (code == 303 and method != "HEAD") or (code < 303 and method == "POST"):
            method, body, dropped = "GET", None, {"content-type"}
        if urlsplit(newurl)[:2] != urlsplit(req.full_url)[:2]:
            dropped |= {"authorization", "cookie"}
        kept = {name: value for name, value in req.headers.items() if name.lower() not in dropped}
        return urllib.request.Request(newurl, body, kept, method=method)


opener = urllib.request.OpenerDirector()
opener.add_handler(_ThroughTheHost())
opener.add_handler(_Redirects())
opener.add_handler(urllib.request.HTTPErrorProcessor())
opener.add_handler(urllib.request.HTTPDefaultErrorHandler())
opener.add_handler(urllib.request.UnknownHandler())
