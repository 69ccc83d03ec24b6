"""A stand-in for an OAuth provider. Its tokens are unsigned, as Kafka's default validator wants."""

import base64
import json
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote_plus

CLIENT_SECRET = "hunter2+/:é"


def unsigned_token(subject, life_s):
    claims = {"sub": subject, "iat": time.time() - 3600, "exp": time.time() + life_s}
    parts = [json.dumps(part).encode() for part in ({"alg": "none"}, claims)]
    return "".join(base64.urlsafe_b64encode(part).decode().rstrip("=") + "." for part in parts)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        form = self.rfile.read(int(self.headers["Content-Length"])).decode()
        server.forms.append(dict(parse_qsl(form)))
        login = base64.b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode()
        client_id, secret = map(unquote_plus, login.split(":"))
        if server.answer:
            status, body = server.answer
        elif secret == CLIENT_SECRET:
            token = unsigned_token(client_id, server.life_s)
            status, body = 200, {"access_token": token, "expires_in": server.life_s}
        else:
            status, body = 401, {"error": "invalid_client", "error_description": f"not {secret}"}
        self.send_response(status)
        self.send_header("Location", f"{server.url}/elsewhere")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


class TokenEndpoint(ThreadingHTTPServer):
    def __init__(self, authority, **certificate):
        super().__init__(("127.0.0.1", 0), _Handler)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(authority.issue_as_one_file("provider", **certificate))
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"https://127.0.0.1:{self.server_address[1]}/token"
        self.life_s = 3600
        self.answer = None  # (status, body) to give in place of a token
        self.forms = []
        self.config = {
            "token_url": self.url,
            "ca_file": authority.ca_file,
            "client_id": "monitor",
            "client_secret": CLIENT_SECRET,
        }

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
