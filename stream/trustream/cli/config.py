"""`config`."""

from trustream.cli.options import AsJson, SettingsOptions


def config(settings: SettingsOptions, as_json: AsJson = False) -> None:
    """Print the settings in force, as TOML that --config reads.

    Example: trustream config --set signs.rank=16 > trustream.toml
    """
    import msgspec

    from trustream.cli.display import print_json

    if as_json:
        print_json(settings.load().model_dump(mode="json"))
    else:
        tree = settings.load().model_dump(mode="json", exclude_none=True)
        print(msgspec.toml.encode(tree).decode(), end="")


COMMANDS = [config]
