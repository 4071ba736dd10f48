"""Settings from flags, then `TRUSTREAM_*` variables, then a TOML file."""

import difflib
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from trustream.errors import UsageError
from trustream.settings.schema import Settings

VARIABLE_PREFIX = "TRUSTREAM_"


def load_settings(
    overrides: Mapping[str, Any] | None = None,
    config: str | Path | None = None,
    stored: Mapping[str, Any] | None = None,
) -> Settings:
    """The settings in force. `stored`, from a saved state, outranks only the defaults.

    >>> load_settings({"signs.rank": "16"}).signs.rank
    16
    """
    chosen: dict[str, Any] = {}
    for source in (stored or {}, _from_file(config), _from_variables(), overrides or {}):
        chosen |= flatten(source)
    tree: dict[str, Any] = {}
    for key, value in chosen.items():
        if key not in KEYS:
            guess = "".join(f" Did you mean {k}?" for k in difflib.get_close_matches(key, KEYS, 1))
            raise UsageError(f"unknown setting {key}.{guess} `trustream config` lists them all.")
        *sections, name = key.split(".")
        branch = tree
        for section in sections:
            branch = branch.setdefault(section, {})
        branch[name] = value
    try:
        return Settings.model_validate(tree)
    except ValidationError as error:
        faults = (
            f"{'.'.join(map(str, fault['loc']))} = {fault['input']}: {fault['msg']}"
            for fault in error.errors()
        )
        raise UsageError(f"bad setting {'; '.join(faults)}") from None


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested sections as dotted keys."""
    flat: dict[str, Any] = {}
    for name, value in tree.items():
        is_section = isinstance(value, Mapping)
        flat |= flatten(value, f"{prefix}{name}.") if is_section else {f"{prefix}{name}": value}
    return flat


KEYS = list(flatten(Settings().model_dump()))


def _from_file(config: str | Path | None) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(config).read_text(encoding="utf-8-sig")) if config else {}
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read the settings in {config}: {error}") from None


def _from_variables() -> dict[str, str]:
    """`TRUSTREAM_SIGNS__RANK` is `signs.rank`.

    Kubernetes sets variables such as `TRUSTREAM_PORT` for any Service of our name, so only those
    that name a section or a setting are ours to check.
    """
    found = {
        name.removeprefix(VARIABLE_PREFIX).lower().replace("__", "."): value
        for name, value in os.environ.items()
        if name.startswith(VARIABLE_PREFIX)
    }
    by_variable = {key.replace(".", "_"): key for key in KEYS}
    named = {by_variable.get(key, key): value for key, value in found.items()}
    return {key: value for key, value in named.items() if "." in key or key in KEYS}
