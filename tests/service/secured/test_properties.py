"""The file of --kafka-config, as people write it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trustream.errors import UsageError
from trustream.kafka.cluster import Cluster
from trustream.kafka.properties import read_properties

SECRET = "hunter2hunter2"


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("properties") / "client.properties"

    def write(text, encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return path

    return write


def refusal(path):
    with pytest.raises(UsageError) as raised:
        Cluster.at("127.0.0.1:1", "t", path).admin()
    assert SECRET not in str(raised.value)
    return str(raised.value)


@pytest.mark.parametrize(
    ("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_a_file_is_read_as_editors_and_java_save_it(file, encoding, end):
    lines = [
        "bootstrap.servers = one\\:9093,\\",
        "    two:9093",
        "# a comment that ends in \\",
        "  security.protocol : SASL_SSL  ",
        "! another",
        "",
        "sasl.mechanisms=PLAIN",
        r"sasl.username=CORP\zo\u00eb",
        "sasl.password=a=b#c: é==",
        r"ssl.ca.pem=first\nsecond",
        r"ssl.key.password=\uD83D\uDE00\ ",
        "acks=all",
    ]
    assert read_properties(file(end.join(lines), encoding)) == {
        "bootstrap.servers": "one:9093,two:9093",
        "security.protocol": "SASL_SSL",
        "sasl.mechanism": "PLAIN",
        "sasl.username": r"CORP\zoë",
        "sasl.password": "a=b#c: é==",
        "ssl.ca.pem": "first\nsecond",
        "ssl.key.password": "😀 ",
    }


@given(
    st.text(st.characters(categories=["L", "N", "P", "S"]) | st.sampled_from("\\= u"), min_size=1)
)
def test_any_password_can_be_written(file, password):
    written = password.replace("\\", "\\\\").replace(" ", "\\u0020")
    properties = read_properties(file(f"sasl.password={written}\nsasl.username=ann"))
    assert properties == {"sasl.password": password, "sasl.username": "ann"}


@pytest.mark.parametrize(
    "line",
    [
        "isolation.level=read_uncommitted",
        "acks=1",
        "request.required.acks=0",
        "topic.request.required.acks=1",
        "enable.idempotence=false",
        "enable.auto.commit=true",
        "auto.commit.enable=true",
        "auto.offset.reset=latest",
        "transactional.id=mine",
        "group.id=mine",
        "group.instance.id=mine",
        "partitioner=random",
        "topic.partitioner=random",
        "delivery.report.only.error=true",
    ],
)
def test_a_property_that_would_break_a_guarantee_is_refused(file, line):
    assert f"line 2: {line.partition('=')[0]} is trustream's" in refusal(file(f"# ours\n{line}"))


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (f'sasl.jaas.config=Module required \\\n password="{SECRET}";', "Write sasl.username"),
        (f"ssl.truststore.password={SECRET}", "ssl.ca.location=FILE"),
        (f"sasl.password=\n{SECRET}==", "line 2 is not"),
        (f"sasl.pasword={SECRET}", 'No such configuration property: "sasl.pasword"'),
        (f"security.protocol=SASL_SSL sasl.password={SECRET}", '"security.protocol"'),
        (f"security.protocol=SASL_SSL\nsasl.password={SECRET}", "set sasl.mechanism"),
        ("ssl.ca.location=nowhere.pem", "ssl.ca.location names a file that is missing"),
    ],
)
def test_a_mistake_is_named_without_its_value(file, text, says):
    assert says in refusal(file(text))


def test_a_missing_file_is_named(tmp_path):
    assert "absent.properties: No such file" in refusal(tmp_path / "absent.properties")


def test_the_flag_outranks_the_files_brokers_and_a_repr_holds_no_secret(file):
    path = file(f"metadata.broker.list=filed:1\nsasl.password={SECRET}")
    assert Cluster.at(None, "t", path).servers == "filed:1"
    flagged = Cluster.at("flagged:1", "t", path)
    assert (flagged.servers, list(flagged.properties)) == ("flagged:1", ["sasl.password"])
    assert SECRET not in repr(flagged)


def test_a_service_may_not_read_what_it_writes():
    with pytest.raises(UsageError, match="itself writes"):
        Cluster("", "t", ("t.predictions",))
