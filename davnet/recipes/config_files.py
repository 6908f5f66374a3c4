"""Reading a config from a YAML or JSON file, and writing one."""

import copy
from contextlib import suppress
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from davnet.config import Config
from davnet.errors import InputError
from davnet.files import atomic_write, open_text, reading, write_json
from davnet.recipes.yaml_text import Document, Location, dump_yaml, parse_yaml

YAML_SUFFIXES = ".yaml", ".yml"
SUFFIXES = *YAML_SUFFIXES, ".json"


def read_config[Kind: Config](kind: type[Kind], path: Path) -> Kind:
    """From YAML if ``path`` ends as such, and else from JSON. Nothing is imported."""
    with reading(path, f"a {kind.__name__.lower()}"):
        with open_text(path) as file:
            text = file.read()
        if path.suffix.lower() not in YAML_SUFFIXES:
            return kind.model_validate_json(text)
        document = parse_yaml(text, str(path))
        if not isinstance(document.value, dict):
            raise InputError(f"{path}: expected a mapping with the fields {', '.join(kind.model_fields)}")
        try:
            return kind.model_validate(document.value)
        except ValidationError as error:
            raise InputError("\n".join(f"{path}, {each}" for each in _faults(kind, document, error))) from None


def write_config(config: Config, path: Path, schema: str | None = None) -> None:
    """As YAML or JSON, by the suffix of ``path``. In YAML, a comment points editors to ``schema``."""
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: the name must end in one of {', '.join(SUFFIXES)}")
    if path.suffix.lower() == ".json":
        write_json(path, config.model_dump(mode="json"))
        return
    with atomic_write(path) as file:
        file.write(as_yaml(config, schema).encode())


def as_yaml(config: Config, schema: str | None = None) -> str:
    """The text that `write_config` writes."""
    header = f"# yaml-language-server: $schema={schema}\n" if schema else ""
    return header + dump_yaml(config.model_dump(mode="json"))


def _faults(kind: type[Config], document: Document, error: ValidationError) -> list[str]:
    faults = error.errors()
    unknown = [fault["loc"] for fault in faults if fault["type"] == "extra_forbidden"]
    known = _fields_beside(kind, document.value, unknown)
    lines = []
    for fault in faults:
        location, cause = fault["loc"], fault["msg"].removeprefix("Value error, ")
        if location in unknown:
            cause = "there is no such field" + (f"; there are: {known[location]}" if location in known else "")
        lines.append(f"line {document.line_of(location)}: {'.'.join(map(str, location)) or kind.__name__}: {cause}")
    return lines


def _fields_beside(kind: type[Config], value: Any, unknown: list[Location]) -> dict[Location, str]:
    """The fields that each ``unknown`` one could have been. Only a valid config tells which class stands there."""
    with suppress(ValidationError, LookupError, TypeError):
        value = copy.deepcopy(value)
        for *parents, name in unknown:
            del reduce(getitem, parents, value)[name]
        complete: Any = kind.model_validate(value).model_dump(mode="json")
        return {location: ", ".join(reduce(getitem, location[:-1], complete)) for location in unknown}
    return {}
