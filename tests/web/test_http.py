"""The HTTP server over a real socket, with an engine in place of the journal."""

import gzip
import json
import re
import select
import socket
import time
from contextlib import ExitStack, contextmanager, suppress
from unittest.mock import patch

import jsonschema
import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import ServerState

from tests.support import batch, engine, link
from tests.usage.renaming import rename_member
from tests.web.client import TOKEN, Client
from trustream.errors import TrustreamError
from trustream.lookups.served import Lookups
from trustream.records import Profile
from trustream.web.connection import MAX_HEAD_BYTES, USED_MEMBERS
from trustream.web.host import LookupMetrics, hosting

BIG = 2**64 - 1
ODD = ["007", "null", "1e5", "a b+c&d=%", "李雷", "😀"]
EVENTS = [
    link("distrust", 7, BIG),
    link("trust", 7, "李雷"),
    link("follow", "李雷", "bob"),
    *(link("trust", "eve", user) for user in ODD),
]
BOB = Profile("bob", ["Health"], {"Health": 0.8}, False, [0.5], 3)
CLEAN = json.dumps({"pairs": [{"src": "7", "dst": str(BIG)}, {"src": "7", "dst": "李雷"}]})


@contextmanager
def served(lookups, token=None):
    metrics = LookupMetrics(lookups.age)
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        hosting(listener, token and token.encode(), lookups, metrics),
    ):
        yield Client(listener.getsockname()[1], token), metrics.registry


@pytest.fixture(scope="module")
def live():
    made = engine()
    made.apply(batch(EVENTS))
    return made


@pytest.fixture(scope="module")
def lookups(live):
    made = Lookups(max_age=1e6)
    made.update(live, None, time.time())
    for key in (b"bob", b"forgotten"):
        made.profiles.put(key, msgspec.json.encode(BOB))
    return made


@pytest.fixture(scope="module")
def client(lookups):
    with served(lookups) as (client, _):
        yield client


def refusal(reply):
    return f"{reply.status} {reply.body['reason']}: {reply.body['detail']}"


def test_answers_are_the_engines_and_say_how_fresh_they_are(client, live):
    one, many = client.get("trust", src=7, dst=BIG).body, client.post(CLEAN).body
    assert one.pop("as_of") == many["as_of"] <= time.time()
    assert one.pop("next_seq") == many["next_seq"] == 8
    assert many["results"] == msgspec.to_builtins(
        live.predict_pairs(["7", "7"], [str(BIG), "李雷"])
    )
    assert one == many["results"][0]
    assert (one["standing"], one["src_seen"], one["dst_seen"]) == ("distrust", 2, 1)

    unknown = client.get("trust", src="no", dst="body").body
    assert (unknown["src_seen"], unknown["dst_seen"]) == (0, 0)
    assert 0 < unknown["p_trust"] < 1
    assert client.post(b"[]").body["results"] == []
    assert client.get("profile", user="bob").body.items() > msgspec.to_builtins(BOB).items()
    (suggested,) = client.get("suggestions", user=7).body["suggestions"]
    assert (suggested["user"], suggested["mutuals"]) == ("bob", 1)


@pytest.mark.parametrize("user", ODD)
def test_ids_in_a_query_stay_exact(client, user):
    answer = client.get("trust", src="eve", dst=user, tracking="ignored").body
    assert (answer["dst"], answer["standing"]) == (user, "trust")


RAW = json.dumps(json.loads(CLEAN), ensure_ascii=False, indent=1)
VARIANTS = {
    "unescaped": (RAW.encode(), {"Content-Type": "application/json; charset=utf-8"}),
    "byte-order mark": (RAW.encode("utf-8-sig"), {}),
    "PowerShell": (RAW.replace("\n", "\r\n").encode("utf-16"), {"Content-Type": "text/plain"}),
    "curl": (CLEAN, {"Content-Type": "application/x-www-form-urlencoded"}),
    "Java": (CLEAN, {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c"}),
    "chunks": ([CLEAN[:9].encode(), CLEAN[9:].encode()], {}),
    "integers in arrays": (json.dumps({"pairs": [[7, BIG], [7, "李雷"]], "trace": {}}), {}),
    "bare list": (json.dumps([{"dst": BIG, "src": 7, "note": None}, ["7", "李雷"]]), {}),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_body_as_people_send_it_gives_the_clean_answer(client, name):
    assert client.post(*VARIANTS[name])[:2] == (200, client.post(CLEAN).body)


BAD_BODIES = {
    "400 bad_json: the body is empty": b"",
    "400 bad_json: Input data was truncated": CLEAN[:-3],
    "400 bad_field: Object missing required field `pairs`": b'{"src": 1, "dst": 2}',
    "missing required field `dst` - at `$[1]`": b'[[1, 2], {"src": 1}]',
    "got `float` - at `$[0][1]`": b"[[1, 1e5]]",
    "got `bool`": b"[[true, 2]]",
    "400 bad_field: pairs[1]: src and dst are the same user": b'[[1, 2], [7, "7"]]',
    "pairs[0]: dst is longer than 1024 bytes": json.dumps([[1, "é" * 513]]),
    "length <= 1000": json.dumps([[1, 2]] * 1001),
    "400 bad_encoding": '[["é", 2]]'.encode("cp1252"),
    "not plain UTF-8": gzip.compress(CLEAN.encode()),
    "nested too deeply": b'{"x":' + b"[" * 100_000,
    "413 too_large: the body is longer than 524288 bytes": [b" " * 65_536] * 9,
}


@pytest.mark.parametrize("message", BAD_BODIES)
def test_a_bad_body_is_refused_with_the_cause(client, message):
    assert message in refusal(client.post(BAD_BODIES[message]))


def test_a_large_body_is_refused_before_it_is_sent(client):
    assert client.post(b"", {"Content-Length": str(10**10)}).status == 413


@pytest.mark.parametrize(
    ("request_line", "message"),
    [
        ("GET /v1/trust?src=a", "400 missing_field: Missing required query parameter 'dst'"),
        ("GET /v1/trust?src=a&dst=", "400 bad_field: dst"),
        ("GET /v1/trust?src=a&dst=a", "the same user"),
        ("GET /v1/trust?src=a&dst=b&dst=c", "dst is given more than once"),
        ("GET /v1/suggestions?user=a&limit=1&limit=2", "limit is given more than once"),
        ("GET /v1/trust?src=a&dst=%E9", "400 bad_encoding"),
        ("GET /v1/suggestions?user=a&limit=101", "limit: Expected `int` <= 100"),
        ("GET /v1/profile?user=eve", "404 no_profile"),
        ("GET /v1/profile?user=forgotten", "404 no_profile"),
        ("GET /schema", "404 not_found"),
        ("CONNECT localhost:1", "404 not_found"),
        ("DELETE /v1/trust", "405 bad_method"),
    ],
)
def test_a_bad_request_is_refused_with_the_cause(client, request_line, message):
    assert message in refusal(client.send(*request_line.split()))


def exchange(client, *requests):
    """All that the server sends, until it closes the connection."""
    with socket.create_connection(("127.0.0.1", client.port), timeout=60) as connection:
        connection.sendall("".join(requests).encode())
        return connection.makefile("rb").read()


def padded(start, size=MAX_HEAD_BYTES):
    return start.ljust(size, "a")


HTTP = "HTTP/1.1\r\nHost: localhost\r\n"
NOT_HTTP = {
    "raw": f"GET /v1/profile?user=李 {HTTP}\r\n",
    "no host": "GET /readyz HTTP/1.1\r\n\r\n",
    "long URL": padded("GET /"),
    "long header": padded(f"GET / {HTTP}Cookie: "),
    "a byte too long": padded(f"GET / {HTTP}Cookie: ", MAX_HEAD_BYTES - 3) + "\r\n\r\n",
    "bad chunk": f"POST /v1/trust {HTTP}Transfer-Encoding: chunked\r\n\r\nno size\r\n",
}


@pytest.mark.parametrize("name", NOT_HTTP)
def test_what_is_not_http_is_refused_in_json(client, name, caplog):
    head, body = exchange(client, NOT_HTTP[name]).split(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 400")
    assert "Percent-encode" in json.loads(body)["detail"]
    assert client.is_ready() and not caplog.text


def test_requests_that_offer_http2_as_javas_do_are_answered_in_turn(client):
    offer = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAEAAEAA\r\n"
    post = f"POST /v1/trust {HTTP}{offer}"
    get = f"GET /v1/trust?src=7&dst=bob {HTTP}"
    replies = exchange(
        client,
        f"{post}Content-Length: {len(CLEAN)}\r\n\r\n{CLEAN}",
        f"{post}Transfer-Encoding: chunked\r\n\r\n{len(CLEAN):x}\r\n{CLEAN}\r\n0\r\n\r\n",
        f"{get}{offer}\r\n",
        f"{get}Connection: close\r\n\r\n",
    )
    assert replies.count(b"HTTP/1.1 200") == 4
    assert (replies.count(b'"standing":"distrust"'), replies.count(b'"dst":"bob"')) == (2, 2)


def test_a_client_that_waits_to_send_its_body_is_told_to_go_on(client):
    head = f"POST /v1/trust {HTTP}Expect: 100-continue\r\nContent-Length: 2\r\n\r\n"
    with socket.create_connection(("127.0.0.1", client.port), timeout=60) as connection:
        for sent, status in ((head, b"100"), ("[]", b"200")):
            connection.sendall(sent.encode())
            assert connection.recv(4096).split()[1] == status


def test_a_head_at_the_limit_is_answered(client):
    start = f"GET /v1/trust?src=7&dst=bob {HTTP}Connection: close\r\nCookie: "
    assert exchange(client, padded(start, MAX_HEAD_BYTES - 4), "\r\n\r\n").startswith(
        b"HTTP/1.1 200"
    )


@given(st.binary(max_size=4), st.integers(0, len(CLEAN)))
def test_no_damaged_body_is_the_servers_fault(client, noise, at):
    assert client.post(CLEAN[:at].encode() + noise + CLEAN[at + 1 :].encode()).status in (200, 400)


def test_a_failure_is_logged_and_not_shown(client, lookups, caplog):
    with patch.object(lookups, "trust", side_effect=KeyError("inner detail")):
        said = refusal(client.get("trust", src=1, dst=2))
    assert said.startswith("500 internal") and "inner detail" not in said
    assert "inner detail" in caplog.text


def test_the_answers_are_as_openapi_describes_them(client):
    spec = client.send("GET", "/openapi.json").body
    assert set(spec["paths"]) == {"/v1/trust", "/v1/profile", "/v1/suggestions"}
    for method, route, reply in [
        ("get", "trust", client.get("trust", src=1, dst=2)),
        ("get", "trust", client.get("trust")),
        ("post", "trust", client.post(CLEAN)),
        ("get", "profile", client.get("profile", user="bob")),
        ("get", "profile", client.get("profile", user="eve")),
        ("get", "suggestions", client.get("suggestions", user=7)),
    ]:
        described = spec["paths"][f"/v1/{route}"][method]["responses"][str(reply.status)]
        schema = described["content"]["application/json"]["schema"]
        jsonschema.validate(reply.body, schema | {"components": spec["components"]})


def test_only_the_token_opens_and_requests_are_counted_without_user_data(lookups):
    with served(lookups, TOKEN) as (client, registry):
        assert client.get("profile", user="bob").status == 200
        assert client.send("GET", "/openapi.json").body["security"] == [{"token": []}]
        for token in (None, TOKEN[:-1], TOKEN + "s", "é"):
            stranger = client._replace(token=token)
            for reply in (stranger.get("profile", user="bob"), stranger.send("GET", "/bob")):
                assert (reply.status, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
            assert stranger.is_ready()
    count = registry.get_sample_value
    assert count("trustream_lookups_total", {"route": "profile", "status": "401"}) == 4
    assert count("trustream_lookup_seconds_count", {"route": "profile"}) == 5
    for route in ("trust", "trust_many", "suggestions", "other"):
        assert count("trustream_lookups_total", {"route": route, "status": "500"}) == 0
    assert "bob" not in repr(list(registry.collect()))


def test_a_server_refuses_until_it_has_a_model_and_is_ready_only_while_fresh(live):
    lookups = Lookups(max_age=60)
    with served(lookups) as (client, _):
        reply = client.get("trust", src=1, dst=2)
        assert (reply.status, reply.headers["Retry-After"], client.is_ready()) == (503, "1", False)
        lookups.update(live, None, time.time() - 100)
        assert "s behind the journal" in refusal(client.send("GET", "/readyz"))
        assert client.get("trust", src=1, dst=2).body["as_of"] < time.time() - 99
        lookups.update(live, [], time.time())
        assert client.is_ready()


@pytest.mark.parametrize(
    "sent", ["", "GET /v1/tr", f"POST /v1/trust {HTTP}Content-Length: 9\r\n\r\n["]
)
def test_a_connection_that_finishes_no_request_is_closed(client, sent):
    with patch("trustream.web.connection.REQUEST_SECONDS", 0.05):
        connection = socket.create_connection(("127.0.0.1", client.port), timeout=30)
        with connection, suppress(ConnectionResetError):
            connection.sendall(sent.encode())
            assert connection.recv(1) == b""


def post(body):
    return f"POST /v1/trust {HTTP}Content-Length: {len(body)}\r\n\r\n{body}"


def test_pipelined_requests_are_all_answered_in_order(client):
    requests = [
        post(json.dumps([[n, "bob"]]).ljust(100 * n))
        if n % 2
        else f"GET /v1/trust?src={n}&dst=bob {HTTP}\r\n"
        for n in range(100)
    ]
    replies = exchange(client, *requests, f"GET /readyz {HTTP}Connection: close\r\n\r\n")
    assert [*map(int, re.findall(rb'"src":"(\d+)"', replies))] == [*range(100)]


SOCKET_BYTES = 16 * 1024


@contextmanager
def with_small_buffers(lookups, token, seconds=90):
    """A client's socket. Nearly all that it has sent is in the server, and not in the kernel."""
    with socket.create_server(("127.0.0.1", 0)) as listener, ExitStack() as stack:
        connection = socket.socket()
        for each in (listener, connection):
            each.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, SOCKET_BYTES)
            each.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SOCKET_BYTES)
        stack.enter_context(hosting(listener, token, lookups, LookupMetrics(lookups.age)))
        stack.enter_context(patch("trustream.web.connection.REQUEST_SECONDS", seconds))
        stack.enter_context(connection).connect(listener.getsockname())
        yield connection


PIPELINED = {
    "without the token": (f"GET /v1/trust?src=7&dst=bob {HTTP}\r\n", TOKEN.encode(), 2000),
    "suggestions": (f"GET /v1/suggestions?user=7 {HTTP}\r\n", None, 100),
    "long answers": (post(json.dumps([[1, 2]] * 1000)), None, 30),
}


@pytest.mark.parametrize("name", PIPELINED)
def test_a_client_that_pipelines_cannot_get_far_ahead_of_its_answers(lookups, name):
    request, token, count = PIPELINED[name]
    requests, sent, replies = request.encode() * (SOCKET_BYTES // len(request) + 2), 0, b""
    with with_small_buffers(lookups, token) as connection:
        connection.setblocking(False)
        while (answered := replies.count(b"HTTP/1.1 ")) < count:
            readable, writable, _ = select.select([connection], [connection], [], 60)
            if writable:
                sent += connection.send(requests[sent % len(request) :])
            elif readable:
                replies += connection.recv(SOCKET_BYTES)
            assert sent - answered * len(request) < 400_000


def test_a_client_that_never_reads_is_not_read_either_and_is_cut_off(lookups):
    requests, sent = f"GET /openapi.json {HTTP}\r\n".encode() * 100, 0
    with with_small_buffers(lookups, None, seconds=1) as connection, pytest.raises(ConnectionError):
        connection.settimeout(60)
        while sent < 400_000:
            connection.sendall(requests)
            sent += len(requests)


def test_connections_beyond_half_of_the_descriptors_are_closed(lookups):
    with served(lookups) as (client, _), patch("os.sysconf", return_value=4), ExitStack() as stack:
        address = "127.0.0.1", client.port
        *kept, extra = (
            stack.enter_context(socket.create_connection(address, 60)) for _ in range(3)
        )
        with suppress(ConnectionResetError):
            assert extra.recv(1) == b""
        for connection in kept:
            connection.sendall(f"GET /readyz {HTTP}\r\n".encode())
            assert connection.recv(12) == b"HTTP/1.1 200"


def test_each_answer_renews_the_time_that_a_connection_has(client):
    started = last_answered = time.monotonic()
    with (
        patch("trustream.web.connection.REQUEST_SECONDS", 0.2),
        socket.create_connection(("127.0.0.1", client.port), timeout=60) as connection,
        suppress(ConnectionError),
    ):
        while True:
            if (sent := time.monotonic()) < started + 0.3:
                connection.sendall(f"GET /readyz {HTTP}\r\n".encode())
            if not connection.recv(4096):
                break
            last_answered = sent
    # However busy the machine, the connection cannot end sooner.
    assert time.monotonic() - last_answered > 0.19


@pytest.mark.parametrize("member", USED_MEMBERS)
def test_a_uvicorn_that_has_renamed_a_member_is_refused(lookups, member, monkeypatch):
    for owner in (H11Protocol, ServerState):
        rename_member(monkeypatch, owner, member)
    with pytest.raises(TrustreamError, match=f"has no {member}"), served(lookups):
        pass


@pytest.mark.parametrize("method", ["on_response_complete", "send_400_response"])
def test_a_uvicorn_that_no_longer_calls_a_method_is_refused(lookups, method, monkeypatch):
    rename_member(monkeypatch, H11Protocol, method)
    monkeypatch.setattr(H11Protocol, method, lambda *_: None, raising=False)
    with pytest.raises(TrustreamError, match="ignores our overrides"), served(lookups):
        pass
