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
from trustream.settings.mapping import TABLE, WORD, SignMapping, Source, TypeMapping
from trustream.settings.schema import Settings

# Not pydantic-settings 2.17: it adds 30 ms to every start, and it passes over a missing file and
# TRUSTREAM_SIGNS_RANK and refuses a byte-order mark, so both readers below would have to stay.
VARIABLE_PREFIX = "TRUSTREAM_"
KUBERNETES = ("service_host", "service_port")
"""What Kubernetes sets for a Service that is called trustream."""


def load_settings(
    overrides: Mapping[str, Any] | None = None,
    config: str | Path | None = None,
    stored: Mapping[str, Any] | None = None,
) -> Settings:
    """Return the settings in force. `stored`, from a saved state, outranks only the defaults.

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
            guess = _did_you_mean(key, KEYS)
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


def with_flags(
    overrides: Mapping[str, Any] | None, preset: str | None, profiles: bool | None = None
) -> dict[str, Any]:
    """Add to the overrides the settings that have a flag of their own, where it was given."""
    flags = {"preset": preset, "profiles.enabled": profiles}
    return {**(overrides or {}), **{key: flag for key, flag in flags.items() if flag is not None}}


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return nested sections as dotted keys."""
    flat: dict[str, Any] = {}
    for name, value in tree.items():
        is_section = isinstance(value, Mapping)
        flat |= flatten(value, f"{prefix}{name}.") if is_section else {f"{prefix}{name}": value}
    return flat


KEYS = list(flatten(Settings().model_dump()))


def _explain(fault: Mapping[str, Any]) -> str:
    """Describe a validation error. Sources are numbered from 1, as in `sources.1.sign`."""
    steps = [str(step + 1) if isinstance(step, int) else step for step in fault["loc"]]
    key = ".".join(step for step in steps if step not in (WORD, TABLE))
    if fault["type"] == "extra_forbidden":
        known = [*Source.model_fields, *SignMapping.model_fields, *TypeMapping.model_fields]
        return f"{key}: unknown key.{_did_you_mean(steps[-1], known)}"
    shown = "" if isinstance(fault["input"], dict | list) else f" = {fault['input']}"
    return f"{key}{shown}: {fault['msg'].removeprefix('Value error, ')}"


def _did_you_mean(key: str, known: list[str]) -> str:
    return "".join(f" Did you mean {close}?" for close in difflib.get_close_matches(key, known, 1))


def _from_file(config: str | Path | None) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(config).read_text(encoding="utf-8-sig")) if config else {}
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"cannot read the settings in {config}: {error}") from None


def _from_variables() -> dict[str, str]:
    """Return the settings in the environment: `TRUSTREAM_SIGNS__RANK` is `signs.rank`.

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
