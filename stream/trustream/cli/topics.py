"""`topics`."""

from typing import Annotated, Literal

import typer

from trustream.cli.options import KafkaOptions, SettingsOptions
from trustream.errors import TrustreamError


def topics(
    kafka: KafkaOptions,
    settings: SettingsOptions,
    print_only: Annotated[
        bool, typer.Option("--print", help="List their settings and the ACLs; change nothing.")
    ] = False,
    use: Annotated[
        Literal["run", "server", "topics", "publish", "record", "status", "consumer"],
        typer.Option("--for", help="With --print: whose ACLs to list."),
    ] = "run",
) -> None:
    """Create the topics that are missing, and check the others.

    Example: trustream topics --bootstrap-servers 127.0.0.1:9092
    """
    from trustream.cli.display import print_table
    from trustream.kafka.access import access_of
    from trustream.kafka.admin import Admin
    from trustream.kafka.cluster import Cluster, sources_of
    from trustream.kafka.topics import REPLICAS, ensure_topics, topics_of, unsafe_topics

    chosen = kafka.load(settings)
    config = chosen.service
    names = Cluster("", config.prefix, sources_of(chosen))
    wanted = topics_of(names, config.partitions)
    if print_only:
        replicas = config.replicas or REPLICAS
        rows = [
            (t.name, t.partitions, replicas, " ".join(map("=".join, t.config(replicas).items())))
            for t in wanted
        ]
        print_table(rows, ["topic", "partitions", "replicas", "settings"])
        print()
        allowed: dict[tuple[str, str], list[str]] = {}
        for kind, name, operation in access_of(names, use):
            allowed.setdefault((kind, name), []).append(operation)
        access = [(*resource, ", ".join(operations)) for resource, operations in allowed.items()]
        print_table(access, ["resource", "name", "operations"])
    else:
        admin = Admin(Cluster.of(chosen))
        created, unsafe = ensure_topics(admin, config.partitions, "topics"), unsafe_topics(admin)
        outcomes = dict.fromkeys(created, "created") | dict.fromkeys(unsafe, "unsafe")
        print_table((topic.name, outcomes.get(topic.name, "verified")) for topic in wanted)
        if unsafe:
            raise TrustreamError("\n".join(unsafe.values()))


COMMANDS = [topics]
