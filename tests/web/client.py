"""A caller of look-ups on loopback, who sends exactly the bytes that it is given."""

import json
from contextlib import closing
from http.client import HTTPConnection
from typing import Any, NamedTuple
from urllib.parse import urlencode

TOKEN = "correct-horse-battery-staple"


class Reply(NamedTuple):
    status: int
    body: Any
    headers: Any


class Client(NamedTuple):
    port: int
    token: str | None = None

    def send(self, method, target, body=None, headers=None):
        headers = ({"Authorization": f"Bearer {self.token}"} if self.token else {}) | (
            headers or {}
        )
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(method, target, body, headers)
            response = connection.getresponse()
            data = response.read()
        is_json = response.headers.get_content_type() == "application/json"
        return Reply(response.status, json.loads(data) if is_json else data, response.headers)

    def get(self, route, **query):
        return self.send("GET", f"/v1/{route}?{urlencode(query)}")

    def post(self, body, headers=None):
        return self.send("POST", "/v1/trust", body, headers)

    def is_ready(self):
        try:
            return self.send("GET", "/readyz").status == 200
        except ConnectionError:
            return False
