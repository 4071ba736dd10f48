"""Where look-ups are served, and who may ask."""

import codecs
import ipaddress
import os
import re
import socket
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

from trustream.errors import TrustreamError, UsageError
from trustream.settings.schema import ServiceConfig

EXTRA = "h11", "litestar", "uvicorn", "uvloop"
ADDRESS = re.compile(r"(?:(?:\[(?P<v6>[^]]+)\]|(?P<host>[^:/]*)):)?(?P<port>[0-9]{1,5})")
TOKEN = re.compile(rb"[!-~]{16,1024}")


@dataclass(frozen=True)
class Endpoint:
    family: socket.AddressFamily
    address: tuple[Any, ...]
    token: bytes | None = field(repr=False)

    @classmethod
    def of(cls, config: ServiceConfig) -> Self | None:
        """Return the endpoint that the settings name, if any, checked but not yet bound."""
        if not config.http:
            return None
        if not all(map(find_spec, EXTRA)):
            raise UsageError(
                "--http needs the extra `http`: in trustream's folder, pip install '.[http]'"
            )
        family, address = _resolved(config.http)
        token = _token(config.http_token_file) if config.http_token_file else None
        if not token and not ipaddress.ip_address(address[0]).is_loopback:
            raise UsageError(
                f"--http {config.http} is not a loopback address, so look-ups need a bearer token."
                " Put one in a file, and name that with --set service.http_token_file=FILE."
            )
        return cls(family, address, token)

    def __str__(self) -> str:
        host, port, *_ = self.address
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    def listen(self) -> socket.socket:
        try:
            return socket.create_server(self.address, family=self.family)
        except OSError as error:
            cause = os.strerror(error.errno or 0)  # its own text repeats the address
            raise TrustreamError(
                f"cannot serve look-ups at {self}: {cause}. Change --http."
            ) from None


def _resolved(written: str) -> tuple[socket.AddressFamily, tuple[Any, ...]]:
    """Resolve `[HOST:]PORT` once, so the address that was checked is the one that is bound."""
    parts = ADDRESS.fullmatch(written)
    if not parts or not 0 < int(parts["port"]) < 1 << 16:
        raise UsageError(f"--http {written}: expected HOST:PORT, as in 127.0.0.1:8080, or PORT")
    host = parts["v6"] or parts["host"] or "127.0.0.1"
    try:
        found = socket.getaddrinfo(host, parts["port"], type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise UsageError(f"--http {written}: cannot resolve the host: {error}") from None
    # Every client of `localhost` tries IPv4, and only some try IPv6.
    family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
    return family, address


def _token(file: str) -> bytes:
    """Read the token. No message repeats `file`, which may be the token, given by mistake."""
    try:
        token = Path(file).read_bytes().removeprefix(codecs.BOM_UTF8).strip()
    except OSError as error:
        raise UsageError(f"cannot read service.http_token_file: {error.strerror}") from None
    if not TOKEN.fullmatch(token):
        raise UsageError(
            "service.http_token_file must hold one token of 16 to 1024 ASCII characters, with no"
            " spaces. `openssl rand -hex 32` makes one."
        )
    return token
