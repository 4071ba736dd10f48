"""Settings from flags, then `TRUSTREAM_*` variables, then a TOML file."""

import difflib
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from trustream.errors import UsageError
from trustream.settings.mapping import TABLE, WORD, Sign, Source, Types
from trustream.settings.schema import Settings

VARIABLE_PREFIX = "TRUSTREAM_"
KUBERNETES = ("service_host", "service_port")
"""What Kubernetes sets for a Service that is called trustream."""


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
    if word2vec := chosen.get("profiles.word2vec"):  # a state may be resumed from another folder
        chosen["profiles.word2vec"] = str(Path(str(word2vec)).absolute())
    tree: dict[str, Any] = {}
    for key, value in chosen.items():
        if key not in KEYS:
            if key.startswith("sources."):
                raise UsageError("write each source as a [[sources]] table in the --config file")
            guess = _guess(key, KEYS)
            raise UsageError(f"unknown setting {key}.{guess} `trustream config` lists them all.")
        *sections, name = key.split(".")
        branch = tree
        for section in sections:
            branch = branch.setdefault(section, {})
        branch[name] = value
    try:
        return Settings.model_validate(tree)
    except ValidationError as error:
        raise UsageError(f"bad setting {'; '.join(map(_explain, error.errors()))}") from None


def _explain(fault: Mapping[str, Any]) -> str:
    """`sources.1.sign` is that of the first source."""
    steps = [str(step + 1) if isinstance(step, int) else step for step in fault["loc"]]
    key = ".".join(step for step in steps if step not in (WORD, TABLE))
    if fault["type"] == "extra_forbidden":
        known = [*Source.model_fields, *Sign.model_fields, *Types.model_fields]
        return f"{key}: unknown key.{_guess(steps[-1], known)}"
    shown = "" if isinstance(fault["input"], dict | list) else f" = {fault['input']}"
    return f"{key}{shown}: {fault['msg'].removeprefix('Value error, ')}"


def _guess(key: str, known: list[str]) -> str:
    return "".join(f" Did you mean {close}?" for close in difflib.get_close_matches(key, known, 1))


def with_flags(
    overrides: Mapping[str, Any] | None, preset: str | None, profiles: bool | None = None
) -> dict[str, Any]:
    """The overrides, and the settings that have a flag of their own, where it was given."""
    flags = {"preset": preset, "profiles.enabled": profiles}
    return {**(overrides or {}), **{key: flag for key, flag in flags.items() if flag is not None}}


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
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"cannot read the settings in {config}: {error}") from None


def _from_variables() -> dict[str, str]:
    """`TRUSTREAM_SIGNS__RANK` is `signs.rank`.

    Others may use our prefix too, so only a variable that starts with a section is ours to check.
    """
    found = {
        name.removeprefix(VARIABLE_PREFIX).lower().replace("__", "."): value
        for name, value in os.environ.items()
        if name.startswith(VARIABLE_PREFIX)
    }
    by_variable = {key.replace(".", "_"): key for key in KEYS}
    named = {by_variable.get(key, key): value for key, value in found.items()}
    sections = {key.split(".")[0] for key in KEYS}
    return {
        key: value
        for key, value in named.items()
        if re.split("[._]", key)[0] in sections and not key.startswith(KUBERNETES)
    }
