"""A broker with SCRAM over TLS and an authorizer, and the operator who looks after it.

Certificates and passwords are made afresh. The operator is whoever uses the plaintext listener.
"""

import datetime
import ipaddress
import re
import secrets
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka import admin as kafka
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.service.rig.broker import QUICK_ELECTIONS, Broker, free_port
from tests.service.rig.waiting import wait_until

PEM = serialization.Encoding.PEM


def certificate(name):
    """A self-signed one for 127.0.0.1, and its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    subject, day = x509.Name.from_rfc4514_string(f"CN={name}"), datetime.timedelta(days=1)
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
    signed = builder.add_extension(loopback, critical=False).sign(key, hashes.SHA256())
    private = key.private_bytes(
        PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return signed.public_bytes(PEM), private


@contextmanager
def secured_broker(folder, *more):
    public, private = certificate("broker")
    (folder / "ca.pem").write_bytes(public)
    (folder / "keystore.pem").write_bytes(private + public)
    port = free_port()
    properties = [
        QUICK_ELECTIONS,
        "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users=User:ANONYMOUS",
        "ssl.keystore.type=PEM",
        f"ssl.keystore.location={folder / 'keystore.pem'}",
        "sasl.enabled.mechanisms=SCRAM-SHA-512",
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config="
        "org.apache.kafka.common.security.scram.ScramLoginModule required;",
    ]
    with Broker(folder, *properties, *more, sasl_ssl_port=port) as broker:
        yield Operator(broker.address, f"127.0.0.1:{port}", folder)


@dataclass(frozen=True)
class Account:
    name: str
    password: str
    properties: dict
    folder: Path

    def file(self, **changes):
        """Its --kafka-config. `changes` have _ for a dot, and None removes a property."""
        chosen = self.properties | {key.replace("_", "."): v for key, v in changes.items()}
        path = self.folder / f"{secrets.token_hex(4)}.properties"
        path.write_text("".join(f"{k}={v}\n" for k, v in chosen.items() if v is not None))
        return path


class Operator:
    def __init__(self, address, secured_address, folder):
        self.address, self.secured_address, self._folder = address, secured_address, folder
        self._client = kafka.AdminClient({"bootstrap.servers": address, "log_level": 2})

    def account(self, acls=()):
        """A new user. An ACL is a kind of resource, its name and an operation, as printed."""
        name, password = f"user-{secrets.token_hex(4)}", f"{secrets.token_hex(8)}=#: x"
        scram = kafka.ScramCredentialInfo(kafka.ScramMechanism.SCRAM_SHA_512, 4096)
        upsertion = kafka.UserScramCredentialUpsertion(name, scram, password.encode())
        _finish(self._client.alter_user_scram_credentials([upsertion]))
        # The broker applies changes in order, so one more ACL also tells that the user is known.
        bindings = [_binding(name, *acl) for acl in {*acls, ("group", name, "Read")}]
        _finish(self._client.create_acls(bindings))
        wait_until(lambda: len(self._acls_of(name)) == len(bindings), "the ACLs to apply")
        properties = {
            "bootstrap.servers": self.secured_address,
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": self._folder / "ca.pem",
            "sasl.mechanism": "SCRAM-SHA-512",
            "sasl.username": name,
            "sasl.password": password,
        }
        return Account(name, password, properties, self._folder)

    def create_topics(self, topics):
        """Each is a name, its partitions and its settings."""
        new = [kafka.NewTopic(name, count, 1, config=config) for name, count, config in topics]
        _finish(self._client.create_topics(new))
        wait_until(lambda: {topic.topic for topic in new} <= self.topics(), "the topics")

    def topics(self):
        return set(self._client.list_topics(timeout=10).topics)

    def _acls_of(self, name):
        any_of_theirs = kafka.AclBindingFilter(
            kafka.ResourceType.ANY,
            None,
            kafka.ResourcePatternType.ANY,
            f"User:{name}",
            None,
            kafka.AclOperation.ANY,
            kafka.AclPermissionType.ANY,
        )
        return self._client.describe_acls(any_of_theirs).result()


def _binding(user, kind, name, operation):
    return kafka.AclBinding(
        kind.replace("-", "_"),
        name,
        kafka.ResourcePatternType.LITERAL,
        f"User:{user}",
        "*",
        re.sub("(?<=.)(?=[A-Z])", "_", operation),
        kafka.AclPermissionType.ALLOW,
    )


def _finish(futures):
    for future in futures.values():
        future.result()
