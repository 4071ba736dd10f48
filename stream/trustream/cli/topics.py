"""`topics`."""

from typing import Annotated, Literal

import typer

from trustream.cli.options import KafkaOptions, SettingsOptions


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
    from trustream.kafka.topics import ensure_topics, topics_of

    chosen = kafka.load(settings)
    config = chosen.service
    names = Cluster("", config.prefix, sources_of(chosen))
    wanted = topics_of(names, config.partitions)
    if print_only:
        configs = [" ".join(f"{k}={v}" for k, v in topic.config.items()) for topic in wanted]
        rows = [(t.name, t.partitions, text) for t, text in zip(wanted, configs, strict=True)]
        print_table(rows, ["topic", "partitions", "settings"])
        print()
        allowed: dict[tuple[str, str], list[str]] = {}
        for kind, name, operation in access_of(names, use):
            allowed.setdefault((kind, name), []).append(operation)
        access = [(*resource, ", ".join(operations)) for resource, operations in allowed.items()]
        print_table(access, ["resource", "name", "operations"])
    else:
        created = ensure_topics(Admin(Cluster.of(chosen)), config.partitions, "topics")
        print_table((t.name, "created" if t.name in created else "verified") for t in wanted)


COMMANDS = [topics]
