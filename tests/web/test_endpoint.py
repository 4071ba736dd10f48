"""Addresses and the token rule. Nothing here binds any address but loopback."""

import sys

import pytest

from tests.service.rig.broker import free_port
from tests.web.client import TOKEN
from trustream.errors import TrustreamError, UsageError
from trustream.settings.schema import ServiceConfig
from trustream.web.endpoint import Endpoint


def endpoint(http, token_file=None):
    return Endpoint.of(ServiceConfig(http=http, http_token_file=token_file and str(token_file)))


@pytest.mark.parametrize("written", ["8080", ":8080", "localhost:8080", "127.0.0.1:8080"])
def test_the_default_host_is_loopback(written):
    assert endpoint(written).address == ("127.0.0.1", 8080)


@pytest.mark.parametrize("written", ["0.0.0.0:8080", "0:8080", "[::]:8080"])
def test_any_other_address_needs_a_token(written, tmp_path):
    with pytest.raises(UsageError, match="need a bearer token"):
        endpoint(written)
    (file := tmp_path / "token").write_text(f"{TOKEN}\r\n", encoding="utf-8-sig")
    assert endpoint(written, file).token == TOKEN.encode()
    assert TOKEN not in repr(endpoint(written, file))


@pytest.mark.parametrize("content", [None, "", "\n", "hunter2", f"{TOKEN}\n{TOKEN}"])
def test_a_token_that_cannot_be_used_is_refused_and_not_shown(content, tmp_path):
    if content is not None:
        (tmp_path / TOKEN).write_text(content)
    with pytest.raises(UsageError, match="http_token_file") as refused:
        endpoint("8080", tmp_path / TOKEN)
    assert TOKEN not in str(refused.value) and "hunter2" not in str(refused.value)


@pytest.mark.parametrize("written", ["localhost", "0", "99999", "http://localhost:8080", "::1:80"])
def test_what_is_no_address_is_refused(written):
    with pytest.raises(UsageError, match="expected HOST:PORT"):
        endpoint(written)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "litestar", None)
    with pytest.raises(UsageError, match=r"pip install .*\[http\]"):
        endpoint("8080")


def test_a_port_in_use_is_named():
    chosen = endpoint(str(free_port()))
    with chosen.listen(), pytest.raises(TrustreamError, match="already in use"):
        chosen.listen()
