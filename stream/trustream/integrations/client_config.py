"""A `--kafka-config` file in the terms of kafka-python and aiokafka, which share their names."""

import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from trustream.errors import UsageError
from trustream.kafka.access import require
from trustream.kafka.admin import Admin
from trustream.kafka.cluster import Cluster
from trustream.kafka.errors import Acl

MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
UNTRANSLATED = ("ssl.keystore.location", "ssl.key.pem", "ssl.certificate.pem", "ssl.crl.location")


class ClientConfig:
    def __init__(
        self, servers: str | None, prefix: str, kafka_config: str | Path | None, own_login: bool
    ) -> None:
        """`own_login` says that the caller gave the library credentials in its own terms."""
        if own_login and kafka_config:
            raise UsageError("give either kafka_config or the library's own security options")
        self.cluster = Cluster.at(servers, prefix, kafka_config)
        self.servers = [
            server.strip().split("://")[-1] for server in self.cluster.servers.split(",")
        ]
        self.security = _security(self.cluster.properties)
        self._own_login = own_login

    def check(self, topic: str, operation: str) -> None:
        """Raise for a wrong password or topic, where both libraries wait and give no cause."""
        if not self._own_login:
            require(Admin(self.cluster), [Acl("topic", topic, operation)])


def _security(properties: Mapping[str, str]) -> dict[str, Any]:
    protocol = properties.get("security.protocol", "PLAINTEXT").upper()
    options: dict[str, Any] = {"security_protocol": protocol}
    if protocol.endswith("SSL"):
        options["ssl_context"] = _tls(properties)
    if protocol.startswith("SASL"):
        if properties.get("sasl.mechanism") not in MECHANISMS:
            raise _unsupported(f"a sasl.mechanism other than {', '.join(MECHANISMS)}")
        options["sasl_mechanism"] = properties["sasl.mechanism"]
        options["sasl_plain_username"] = properties.get("sasl.username")
        options["sasl_plain_password"] = properties.get("sasl.password")
    return options


def _tls(properties: Mapping[str, str]) -> ssl.SSLContext:
    for name in UNTRANSLATED:
        if name in properties:
            raise _unsupported(name)
    get = properties.get
    authority = get("ssl.ca.location", "probe")
    trusted: dict[str, Any] = {"capath" if Path(authority).is_dir() else "cafile": authority}
    try:
        context = ssl.create_default_context(
            cadata=get("ssl.ca.pem"), **({} if authority == "probe" else trusted)
        )
        if certificate := get("ssl.certificate.location"):
            # Without a password, OpenSSL would ask the terminal for one.
            context.load_cert_chain(
                certificate, get("ssl.key.location"), get("ssl.key.password", "")
            )
    except OSError as error:
        raise UsageError(f"cannot load the certificates or key of kafka_config: {error}") from None
    if get("ssl.endpoint.identification.algorithm", "").lower() == "none":
        context.check_hostname = False
    if get("enable.ssl.certificate.verification", "").lower() == "false":
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def _unsupported(what: str) -> UsageError:
    return UsageError(
        f"for {what}, give the library's own security options instead of kafka_config"
    )
