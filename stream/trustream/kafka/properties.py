"""Reads the file of `--kafka-config`. No message repeats a value, since any may be a secret."""

import codecs
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from trustream.errors import UsageError

ALIASES = {
    "auto.commit.enable": "enable.auto.commit",
    "metadata.broker.list": "bootstrap.servers",
    "request.required.acks": "acks",
    "sasl.mechanisms": "sasl.mechanism",
}
RESERVED: dict[str, tuple[str, ...]] = {
    "acks": ("all", "-1"),
    "allow.auto.create.topics": ("false",),
    "auto.offset.reset": (),
    "check.crcs": ("true",),
    "default.topic.config": (),
    "delivery.report.only.error": (),
    "enable.auto.commit": ("false",),
    "enable.auto.offset.store": ("false",),
    "enable.idempotence": ("true",),
    "enable.partition.eof": (),
    "group.id": (),
    "group.instance.id": (),
    "group.protocol": (),
    "group.protocol.type": (),
    "group.remote.assignor": (),
    "isolation.level": ("read_committed",),
    "message.max.bytes": (),
    "offset.store.method": (),
    "partition.assignment.strategy": (),
    "partitioner": ("murmur2_random",),
    "queuing.strategy": ("fifo",),
    "topic.blacklist": (),
    "transactional.id": (),
}
"""What the guarantees rest on, and the values that only repeat what trustream does anyway."""
JAVA_ONLY = {
    r"sasl\.jaas\.config": "Write sasl.username=NAME and sasl.password=PASSWORD, without quotes",
    r"ssl\.truststore\..*": "Export the CA's certificate as PEM, and write ssl.ca.location=FILE",
    r"ssl\.keystore\.(type|key|certificate\.chain)": (
        "Write ssl.keystore.location for PKCS#12, or ssl.key.location and"
        " ssl.certificate.location for PEM"
    ),
    r"sasl\.login\..*|sasl\..*\.class": "For OAuth, write sasl.oauthbearer.method=oidc",
    r"(key|value)\.(de)?serializer|ssl\.(protocol|enabled\.protocols)": "Remove it",
}
SECRET = re.compile(r"password|secret|passphrase|key\.pem|oauthbearer\.config")
# Anything else before an = may be a piece of a secret, and must not be quoted as a name.
PROPERTY = re.compile(
    r"([a-z]+(?:\.[a-z0-9_]+)+|acks|debug|log_level|partitioner|retries)\s*[=:]\s*(.*)"
)
ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|[\\:=#! ])")


def read_properties(path: str | Path) -> dict[str, str]:
    """Return the librdkafka properties in a file, or raise with all of its faults."""
    properties, faults = {}, []
    for number, line in _lines(_text(path)):
        if not (match := PROPERTY.fullmatch(line)):
            faults.append(f"line {number} is not a librdkafka property, as NAME=VALUE.")
            continue
        written, value = match[1], _unescaped(match[1], match[2])
        name = _canonical(written)
        if fault := _fault(name, value):
            faults.append(f"line {number}: {written} {fault}.")
        elif name not in RESERVED:
            properties[name] = value
    if faults:
        raise UsageError("\n  ".join([f"cannot use the Kafka properties in {path}:", *faults]))
    return properties


def redacted(text: str, properties: Mapping[str, str]) -> str:
    """Remove from a client library's message the secrets that it was given."""
    for name, value in properties.items():
        if value and SECRET.search(name):
            text = text.replace(value, "[redacted]")
    return re.sub(r'(?s)(value) ".*" (for)', r"\1 \2", text)


def _text(path: str | Path) -> str:
    try:
        data = Path(path).expanduser().read_bytes()
        is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return data.decode("utf-16" if is_wide else "utf-8-sig")
    except OSError as error:
        raise UsageError(f"cannot read the Kafka properties in {path}: {error.strerror}") from None
    except UnicodeError:
        raise UsageError(f"the Kafka properties in {path} are not UTF-8 text") from None


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield numbered lines without comments, joined where one ends in an unescaped backslash."""
    lines = enumerate((line.lstrip() for line in re.split(r"\r\n?|\n", text)), 1)
    for number, line in lines:
        if line and not line.startswith(("#", "!", ";")):
            while (len(line) - len(line.rstrip("\\"))) % 2:
                line = line[:-1] + next(lines, (0, ""))[1]
            yield number, re.sub(r"(?<!\\)\s+$", "", line)


def _unescaped(name: str, value: str) -> str:
    """Undo Java's escapes, as in `host\\:9092`. Other backslashes stay, for Windows paths."""
    if name.endswith(".pem"):
        value = value.replace("\\n", "\n")
    value = ESCAPE.sub(lambda m: chr(int(m[1][1:], 16)) if m[1][0] == "u" else m[1], value)
    return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # joins pairs


def _canonical(name: str) -> str:
    """Return a property's main name. librdkafka also takes `topic.acks` for `acks`."""
    short = name.removeprefix("topic.")
    short = ALIASES.get(short, short)
    return short if short in RESERVED else ALIASES.get(name, name)


def _fault(name: str, value: str) -> str | None:
    if name in RESERVED and value.lower() not in RESERVED[name]:
        return "is trustream's to set, because its guarantees depend on it. Remove it"
    for pattern, advice in JAVA_ONLY.items():
        if re.fullmatch(pattern, name):
            return f"is for Java's clients. {advice}"
    if name.endswith(".location") and value != "probe" and not os.access(value, os.R_OK):
        return "names a file that is missing, or cannot be read"
    return None
