"""Checks that the brokers accept a connection, and tells a wrong login from an outage.

To a caller, librdkafka reports a wrong password just as it does a broker that is down. Only its log
tells them apart.
"""

import re
import time
from dataclasses import replace

from confluent_kafka import KafkaException

from trustream.errors import TrustreamError
from trustream.kafka.cluster import DEADLINE, Cluster
from trustream.kafka.errors import BrokerError
from trustream.kafka.properties import redacted

PROBE_SECONDS = 1.0
REFUSALS = {
    r"Unsupported SASL mechanism": "does not offer this sasl.mechanism",
    r"not valid in current SASL state": "uses no SASL. Set security.protocol to SSL or PLAINTEXT",
    r"SASL authentication error: (?!.*(Local:|Disconnected))": (
        "refused the user name or password. Check sasl.username and sasl.password"
    ),
    r"certificate verify failed": (
        "has a certificate that is not trusted, or is not for that host. Check ssl.ca.location"
    ),
    r"alert.*certificate|alert unknown ca": (
        "wants a client certificate that it trusts. Check ssl.certificate.location"
    ),
}
CLOSED_AFTER_VERSIONS = "in state UP"
"""The broker told its versions, which it does before any login, and then hung up."""
CLOSED_AT_ONCE = re.compile(r"Disconnected.*in state (APIVERSION_QUERY|SSL_HANDSHAKE)")


class ConnectionProbe:
    """A separate client, whose connection failures are collected instead of logged."""

    def __init__(self, cluster: Cluster) -> None:
        self.failures: list[str] = []
        self._cluster = cluster
        self._client = cluster.admin({"log_level": 6, "logger": _Failures(self.failures)})

    def connects(self) -> bool:
        try:
            self._cluster.discover(self._client, PROBE_SECONDS)
        except KafkaException:
            self._client.poll(0)
            return False
        return True


class _Failures:
    def __init__(self, kept: list[str]) -> None:
        self._kept = kept

    def log(self, _level: int, _format: str, facility: str, _client: str, text: str) -> None:
        if facility in ("FAIL", "OIDC"):
            self._kept.append(re.sub(r"^\[thrd:.*?\]: ", "", text))


def reach(cluster: Cluster) -> None:
    """Connect and log in, or raise. It is a `BrokerError` only where Kafka may just be down."""
    probe, deadline = ConnectionProbe(cluster), time.monotonic() + DEADLINE
    while not probe.connects():
        if refusal := _refusal(cluster, probe.failures):
            raise TrustreamError(f"Kafka at {cluster.servers} {refusal}")
        if time.monotonic() > deadline:
            cause = (
                redacted(probe.failures[-1], cluster.properties) if probe.failures else "timed out"
            )
            raise BrokerError(f"Kafka does not answer at {cluster.servers} ({cause})")


def _refusal(cluster: Cluster, failures: list[str]) -> str | None:
    """Return what is wrong with the security settings, if the failures show it."""
    for pattern, meaning in REFUSALS.items():
        for failure in failures:
            if re.search(pattern, failure):
                return f"{meaning}. ({redacted(failure, cluster.properties)})"
    protocol = cluster.properties.get("security.protocol", "PLAINTEXT").upper()
    has_tls, advice = protocol.endswith("SSL"), "In --kafka-config, set security.protocol"
    if "SASL" not in protocol and sum(CLOSED_AFTER_VERSIONS in each for each in failures) > 1:
        return f"wants a login. {advice}=SASL_{protocol}, sasl.mechanism and the credentials."
    if any(map(CLOSED_AT_ONCE.search, failures)) and _speaks(cluster, tls=not has_tls):
        if has_tls:
            return (
                f"does not use TLS. {advice} to SASL_PLAINTEXT or PLAINTEXT, or try another port."
            )
        return f"wants TLS, and was sent plaintext. {advice} to SASL_SSL or SSL."
    return None


def _speaks(cluster: Cluster, tls: bool) -> bool:
    """Return whether the broker answers with or without TLS, when given no credentials.

    A hang-up alone proves nothing, because a proxy in front of a dead broker hangs up too.
    """
    probe = ConnectionProbe(
        replace(cluster, properties={"security.protocol": "SSL" if tls else "PLAINTEXT"})
    )
    return probe.connects() or any(
        CLOSED_AFTER_VERSIONS in f or "certificate" in f for f in probe.failures
    )
