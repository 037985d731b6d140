"""A scriptable loopback HTTP server, which can also be a package index or a proxy."""

import base64
import hashlib
import os
import select
import socket
import ssl
import threading
from contextlib import suppress
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import unquote, urlsplit


class Reply(NamedTuple):
    """One answer. By default a correct one, which honours Range."""

    body: bytes = b""
    status: int = 200
    headers: tuple[tuple[str, str], ...] = ()
    cut_at: int | None = None
    """Closes the connection after this many bytes of the body."""
    stall_at: int | None = None
    """Falls silent after this many bytes of the body, until `Server.release`."""
    ranges: bool = True
    framing: str = "length"
    """Or "chunked", or "close"."""


class Request(NamedTuple):
    path: str
    headers: Message


class Server:
    """Use it as a context manager. With `tls_folder`, it speaks HTTPS and `ca_file` is its CA."""

    def __init__(self, tls_folder=None):
        self.requests = []
        self.clients = set()  # the port of each connection
        self.login = ""  # "name:password", without which every answer is 401
        self.stalled = threading.Event()
        self._released = threading.Event()
        self._is_closing = False
        self._scripts = {}
        self._links = {}
        self._tunnels = {}
        self._lock = threading.Lock()
        self._http = _Listener(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.address = f"127.0.0.1:{self._http.server_port}"
        self.url = f"{'https' if tls_folder else 'http'}://{self.address}"
        if tls_folder:
            self._use_tls(tls_folder)

    def __enter__(self):
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self.release()
        self._is_closing = True
        self._http.socket.shutdown(socket.SHUT_RDWR)  # which wakes the thread
        self._thread.join()
        self._http.server_close()

    def _serve(self):
        """serve_forever would poll, and either be slow to stop or keep a processor busy."""
        while not self._is_closing:
            self._http.handle_request()

    def serve(self, path, *replies):
        """Answers `path` with each of `replies` (a Reply or bytes) in turn, then with the last."""
        script = [Reply(reply) if isinstance(reply, bytes) else reply for reply in replies]
        self._scripts[path] = script
        return self.url + path

    def publish(self, project, file, data, *replies, digest="sha256", attributes=""):
        """Lists `file` in the package index. It is sent as `replies` say, or else correctly."""
        self.serve(f"/files/{file}", *(replies or [data]))
        fragment = f"#{digest}={hashlib.new(digest, data).hexdigest()}" if digest else ""
        link = f'<a href="/files/{file}{fragment}" {attributes}>{file}</a>'
        self._links.setdefault(project, {})[file] = link
        page = "<!DOCTYPE html>" + "".join(self._links[project].values())
        html = (("Content-Type", "text/html"),)
        self.serve(f"/simple/{project}/", Reply(page.encode(), headers=html))

    def pip_environment(self):
        """This process's variables, changed so that pip knows no index but this one."""
        environ = {
            name: value
            for name, value in os.environ.items()
            if not (name.startswith("PIP_") or name.lower().endswith("_proxy"))
        }
        ours = {"PIP_CONFIG_FILE": os.devnull, "PIP_INDEX_URL": f"{self.url}/simple"}
        return {**environ, **ours, "PIP_RETRIES": "0"}

    def tunnel_to(self, other):
        """As a proxy, lets CONNECT reach `other`. Plain requests are answered from the scripts."""
        self._tunnels[other.address] = other._http.server_address

    def release(self):
        """Lets stalled replies go on."""
        self._released.set()

    def asked(self, path):
        return [request for request in self.requests if urlsplit(request.path).path == path]

    def _use_tls(self, folder):
        import trustme

        authority = trustme.CA()
        self.ca_file = os.path.join(folder, "ca.pem")
        authority.cert_pem.write_to_path(self.ca_file)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(context)
        self._http.socket = context.wrap_socket(
            self._http.socket, server_side=True, do_handshake_on_connect=False
        )

    def _next_reply(self, request):
        with self._lock:
            self.requests.append(request)
            basic = f"Basic {base64.b64encode(self.login.encode()).decode()}"
            if self.login and request.headers.get("Authorization") != basic:
                return Reply(status=401)
            script = self._scripts.get(unquote(urlsplit(request.path).path), [Reply(status=404)])
            return script.pop(0) if len(script) > 1 else script[0]


class _Listener(ThreadingHTTPServer):
    request_queue_size = 64


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):  # clients hang up on purpose
            self.handle_one_request()
            while not self.close_connection:
                self.handle_one_request()

    def log_message(self, *arguments):
        """Keeps the tests' output clean."""

    def do_GET(self):
        owner = self.server.owner
        owner.clients.add(self.client_address[1])
        reply = self._apply_range(owner._next_reply(Request(self.path, self.headers)))
        framing = {
            "length": {"Content-Length": str(len(reply.body))},
            "chunked": {"Transfer-Encoding": "chunked"},
            "close": {},
        }[reply.framing]
        self.send_response(reply.status)
        for header in {"Connection": "close", **framing, **dict(reply.headers)}.items():
            self.send_header(*header)
        self.end_headers()
        body = memoryview(reply.body)[: reply.cut_at]
        if reply.stall_at is not None:
            self._send(body[: reply.stall_at], reply)
            body = body[reply.stall_at :]
            owner.stalled.set()
            owner._released.wait()
        self._send(body, reply)
        if reply.framing == "chunked" and reply.cut_at is None:
            self.wfile.write(b"0\r\n\r\n")

    def do_HEAD(self):
        script = self.server.owner._scripts.get(unquote(urlsplit(self.path).path))
        self.send_response(200 if script else 404)
        self.send_header("Connection", "close")
        self.end_headers()

    def do_CONNECT(self):
        owner = self.server.owner
        owner.requests.append(Request(self.path, self.headers))
        if self.path not in owner._tunnels:
            self.send_error(407)
            return
        with socket.create_connection(owner._tunnels[self.path]) as upstream:
            self.send_response(200)
            self.end_headers()
            other_end = {self.connection: upstream, upstream: self.connection}
            while True:
                ready = select.select(list(other_end), [], [])[0][0]
                if not (data := ready.recv(1 << 16)):
                    return
                other_end[ready].sendall(data)

    def _apply_range(self, reply):
        wanted = self.headers.get("Range")
        if not (wanted and reply.ranges and reply.status == 200):
            return reply
        first, _, last = wanted.removeprefix("bytes=").partition("-")
        size = len(reply.body)
        start = int(first) if first else max(0, size - int(last))
        if start >= size:
            return Reply(status=416, headers=(("Content-Range", f"bytes */{size}"),))
        headers = (("Content-Range", f"bytes {start}-{size - 1}/{size}"), *reply.headers)
        return reply._replace(status=206, body=reply.body[start:], headers=headers)

    def _send(self, data, reply):
        if data and reply.framing == "chunked":
            data = b"%x\r\n%b\r\n" % (len(data), data)
        self.wfile.write(data)
