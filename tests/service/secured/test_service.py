"""SCRAM over TLS with an authorizer, where the operator grants what `topics --print` lists."""

import json
import re
import secrets
import socketserver
import subprocess
import sys
import threading
from contextlib import closing
from functools import partial

import pytest
from typer.testing import CliRunner

from tests.service.rig import events
from tests.service.rig.broker import ROOT
from tests.service.rig.deployment import BRISK, Deployment
from tests.service.rig.secured import certificate, secured_broker
from tests.service.rig.waiting import PATIENCE, wait_until
from trustream.cli import app
from trustream.errors import TrustreamError
from trustream.integrations.client import Client
from trustream.kafka import access, handshake
from trustream.kafka.access import access_of
from trustream.kafka.admin import Admin, partitions
from trustream.kafka.cluster import Cluster
from trustream.kafka.election import Election
from trustream.kafka.errors import BrokerError, translated
from trustream.kafka.journal import Claim
from trustream.kafka.producer import Records, TransactionalProducer
from trustream.kafka.reader import Reader
from trustream.kafka.topics import ensure_topics

pytestmark = [pytest.mark.kafka, pytest.mark.xdist_group("secured")]


def command(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout


class Site(Deployment):
    """A service whose topics the operator created, beside one of the platform's own."""

    def __init__(self, operator, folder):
        super().__init__(operator.address, folder, partitions=None)
        self.operator, self.ratings = operator, f"ratings-{secrets.token_hex(4)}"
        config = folder / "trustream.toml"
        config.write_text(
            f'[service]\nprefix = "{self.cluster.prefix}"\npartitions = 2\nreplicas = 1\n'
            f'[[sources]]\ntopic = "{self.ratings}"\n'
        )
        self.config = f"--config={config}"
        listed = [
            (name, int(partitions), dict(each.split("=") for each in settings.split()))
            for name, partitions, _, settings in self._printed("run")[0]
        ]
        operator.create_topics([*listed, (self.ratings, 1, {})])

    @property
    def where(self):
        return [self.config]

    def acls(self, use):
        rows = self._printed(use)[1]
        return [(kind, name, each) for kind, name, allowed in rows for each in allowed.split(", ")]

    def login(self, use):
        return f"--kafka-config={self.operator.account(self.acls(use)).file()}"

    def _printed(self, use):
        tables = command("topics", "--print", f"--for={use}", self.config).split("\n\n")
        return [[re.split(r"\s{2,}", r.strip()) for r in t.splitlines()[2:]] for t in tables]


@pytest.fixture(scope="module")
def site(operator, tmp_path_factory):
    with Site(operator, tmp_path_factory.mktemp("site")) as made:
        yield made


def refusal(work):
    """A `BrokerError` would be tried again for ever."""
    with pytest.raises(TrustreamError) as raised:
        work()
    assert not isinstance(raised.value, BrokerError), raised.value
    return str(raised.value)


def start_up(site, file, sources=None):
    cluster = Cluster.at(None, site.cluster.prefix, file, sources or (site.ratings,))
    ensure_topics(Admin(cluster), 2)
    return cluster


def test_every_role_and_command_works_with_its_listed_acls_and_keeps_the_secret(site, tmp_path):
    account = site.operator.account(site.acls("run"))
    login = f"--kafka-config={account.file(debug='security,conf', client_id='billed-to-us')}"
    service = site.start(login, "--refresh-every=1", *BRISK, role="all", module="trustream")
    server = site.start(site.login("server"), role="server", module="trustream")
    log = tmp_path / "log.jsonl"
    log.write_text(events.links(0, 200, users=20).write_ndjson())
    command("publish", log, site.config, site.login("publish"))
    service.leading()
    site.send_raw([b"{"])
    site.settle()
    assert len(site.read(site.cluster.predictions)) == 200
    assert len(site.dead_letters()) == 1
    journal = site.read(site.cluster.journal)
    server.wait_for("profiles", 20)
    wait_until(site.journal_start, "the journal to be truncated")

    asker = site.operator.account(site.acls("consumer") + site.acls("publish")).file()
    example = [ROOT / "examples/ask_for_trust.py", f"--prefix={site.cluster.prefix}"]
    said = subprocess.check_output(
        [sys.executable, *example, f"--kafka-config={asker}"], text=True, timeout=PATIENCE
    )
    assert re.match(r"joe will trust bob with probability 0\.\d\d\nbob is interested in", said)

    status = command("status", "--json", site.config, site.login("status"))
    assert json.loads(status)["leader"].endswith(f":{service.pid}")
    recorded = command("record", f"--out={tmp_path / 'out'}", site.config, site.login("record"))
    assert "events are in" in recorded
    assert command("topics", site.config, site.login("topics")).count("verified") == 5
    shown = [status, command("config", f"--set=service.kafka_config={account.file()}")]
    shown.append(service.get("/metrics")[1])
    service.stop()
    server.stop()
    assert "sasl.password" in service.log, "librdkafka was asked to log its configuration"
    assert "refused" not in service.log + server.log
    stored = [path.read_bytes() for path in site.state.rglob("*") if path.is_file()]
    for data in [
        *stored,
        *(value for _, value in journal),
        *map(str.encode, [*shown, service.log]),
    ]:
        assert account.password.encode() not in data


def test_a_run_with_a_wrong_password_stops_and_says_so(site):
    file = site.operator.account().file(sasl_password="hunter2hunter2")
    process = site.start(f"--kafka-config={file}", role="refresher", module="trustream")
    assert "refused the user name or password" in process.refusal()
    assert "hunter2" not in process.log


def test_a_password_that_is_a_word_of_the_refusal_does_not_hide_it(site):
    file = site.operator.account().file(sasl_password="authentication")
    message = refusal(lambda: start_up(site, file))
    assert "refused the user name or password" in message
    assert "SASL [redacted] error" in message and "authentication" not in message


def test_an_untrusted_certificate_is_named(site, tmp_path):
    (tmp_path / "other.pem").write_bytes(certificate("other")[0])
    file = site.operator.account().file(ssl_ca_location=tmp_path / "other.pem")
    assert "certificate that is not trusted" in refusal(lambda: start_up(site, file))


slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("port", "changes", "says"),
    [
        ("secured_address", {"security_protocol": None}, "wants TLS"),
        ("secured_address", {"security_protocol": "SSL"}, "wants a login"),
        pytest.param("secured_address", {"sasl_mechanism": "PLAIN"}, "does not offer", marks=slow),
        pytest.param("address", {}, "does not use TLS", marks=slow),
        pytest.param("address", {"security_protocol": "SASL_PLAINTEXT"}, "no SASL", marks=slow),
    ],
)
def test_a_wrong_protocol_is_named(site, port, changes, says):
    file = site.operator.account().file(bootstrap_servers=getattr(site.operator, port), **changes)
    assert says in refusal(lambda: start_up(site, file))


def test_a_proxy_in_front_of_a_dead_broker_is_waited_for(monkeypatch):
    monkeypatch.setattr(handshake, "DEADLINE", 0)
    with socketserver.TCPServer(("127.0.0.1", 0), socketserver.BaseRequestHandler) as hangs_up:
        threading.Thread(target=hangs_up.serve_forever, daemon=True).start()
        with pytest.raises(BrokerError, match="does not answer"):
            handshake.reach(Cluster(f"127.0.0.1:{hangs_up.server_address[1]}", "t"))
        hangs_up.shutdown()


@slow
def test_a_client_certificate_is_asked_for_and_used(java, tmp_path):
    for name, pem in zip(("client.pem", "client.key"), certificate("client"), strict=True):
        (tmp_path / name).write_bytes(pem)
    required = [
        "listener.name.sasl_ssl.ssl.client.auth=required",
        "ssl.truststore.type=PEM",
        f"ssl.truststore.location={tmp_path / 'client.pem'}",
    ]
    with secured_broker(tmp_path, *required) as operator:
        site = Site(operator, tmp_path)
        account = operator.account(site.acls("run"))
        assert "wants a client certificate" in refusal(lambda: start_up(site, account.file()))
        file = account.file(
            ssl_certificate_location=tmp_path / "client.pem",
            ssl_key_location=tmp_path / "client.key",
        )
        start_up(site, file)
        assert Client(prefix=site.cluster.prefix, kafka_config=file).profile_table() == {}


def test_missing_acls_are_all_named_before_they_are_needed(site):
    missing = {
        ("topic", site.cluster.journal, "Delete"),
        ("topic", site.ratings, "Read"),
        ("group", site.cluster.group_of("refresher"), "Read"),
    }
    file = site.operator.account(set(site.acls("run")) - missing).file()
    named = re.findall(r"(\w+) on (\w+) (\S+)[,.] ", refusal(lambda: start_up(site, file)))
    assert {(kind, name, operation) for operation, kind, name in named} == missing


def work_as_the_service_does(cluster):
    admin = Admin(cluster)
    ensure_topics(admin, 2)
    for role in ("learner", "refresher"):
        with closing(Election(cluster, role, 2)) as election:
            wait_until(lambda election=election: election.is_won(0.1), "the election")
        topics = [*cluster.inputs, cluster.profiles, cluster.journal]
        with closing(Reader(cluster, admin.starts(topics))) as reader:
            with translated():  # as `commit_for_lag_tools` does, but waiting for the answer
                reader.consumer.commit(offsets=partitions(reader.offsets), asynchronous=False)
            for _ in range(20):
                reader.read()
            outputs = [cluster.predictions, cluster.profiles, cluster.dead_letters]
            with closing(TransactionalProducer(cluster, role, outputs)) as producer:
                producer.commit([Records(t, ["ann"], [None]) for t in outputs], Claim("test"))
    admin.truncate_journal(0)


@slow
@pytest.mark.timeout(900)
def test_kafka_itself_needs_each_listed_acl(operator, tmp_path, monkeypatch):
    site = Site(operator, tmp_path)
    listed, prefix = site.acls("run"), site.cluster.prefix

    def work(acls):
        file = operator.account(acls).file()
        work_as_the_service_does(Cluster.at(None, prefix, file, (site.ratings,)))

    work(listed)
    for kind, name, operation in listed:
        others = set(listed) - {(kind, name, operation)}
        named = f"lacks {operation} on {kind} {name}. "
        assert named in refusal(partial(work, others))
        with monkeypatch.context() as unchecked:
            unchecked.setattr(access, "denies", lambda *_: False)
            with pytest.raises(TrustreamError):
                work({*others, (kind, name, "Describe")})


def test_a_missing_transactional_id_is_named(site):
    cluster = Cluster.at(None, site.cluster.prefix, site.operator.account().file())
    message = refusal(lambda: TransactionalProducer(cluster, "learner", []))
    assert f"lacks Write on transactional-id {cluster.prefix}.learner" in message


def test_a_missing_source_is_an_error_and_is_never_created(site):
    file = site.operator.account([("topic", "*", "All"), ("group", "*", "All")]).file()
    assert "no topic typo, which [[sources]]" in refusal(lambda: start_up(site, file, ("typo",)))
    assert "typo" not in site.operator.topics()


def test_a_topic_that_the_operator_forgot_is_named(operator):
    acls = access_of(Cluster("", "forgotten"))
    cluster = Cluster.at(None, "forgotten", operator.account(acls).file())
    message = refusal(lambda: ensure_topics(Admin(cluster), 2))
    assert "no topic forgotten.events, and this user lacks Create" in message
