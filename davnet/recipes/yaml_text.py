"""YAML as plain data. Scalars follow YAML 1.2, so ``1e-3`` is a number, and ``no`` and ``2024-01-01`` are text."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import yaml

from davnet.errors import InputError

type Location = tuple[str | int, ...]

_TAG = "tag:yaml.org,2002:"
_SCALARS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "null": (r"~|null|Null|NULL|", lambda _: None),
    "bool": (r"true|True|TRUE|false|False|FALSE", lambda text: text.lower() == "true"),
    "int": (r"[-+]?[0-9]+", int),
    "float": (r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?", float),
}
_MOST_REPEATED_VALUES = 100_000
"""How many values aliases may add. Nested ones can make a few lines stand for billions."""
_MOST_DEPTH = 64


class _Loader(yaml.BaseLoader):
    """Only used to parse: no constructor of PyYAML's ever runs."""


class _Dumper(yaml.SafeDumper):
    """Quotes any text that YAML 1.1 or 1.2 would read as something else."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_items(self, items: list[Any]) -> yaml.Node:
        flat = not any(isinstance(each, dict | list) for each in items)
        return self.represent_sequence(f"{_TAG}seq", items, flow_style=flat)


_Dumper.add_representer(list, _Dumper.represent_items)
for _kind, (_pattern, _) in _SCALARS.items():
    for _class in (_Loader, _Dumper):
        _class.add_implicit_resolver(_TAG + _kind, re.compile(rf"(?:{_pattern})\Z"), None)


@dataclass(frozen=True)
class Document:
    """A YAML file's content."""

    value: Any
    """Made of dicts with text keys, lists, text, numbers, booleans and None."""
    lines: dict[Location, int]
    """Where each value is, counted from 1, by the keys and indices that lead to it."""

    def line_of(self, location: Location) -> int:
        """That of the value at ``location``, or of the nearest one that holds it."""
        return next(
            (self.lines[location[:end]] for end in range(len(location), 0, -1) if location[:end] in self.lines), 1
        )


def dump_yaml(value: Any) -> str:
    """JSON-like ``value`` as text, with its keys in their order."""
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)


def parse_yaml(text: str, source: str) -> Document:
    """Refuses tags, repeated keys and aliases that expand without bound. Errors name ``source`` and the line."""
    try:
        root = yaml.compose(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = ", ".join(filter(None, (error.context, error.problem)))
        raise InputError(f"{source}, line {line}: this is not valid YAML: {cause}") from None
    builder = _Builder(source)
    return Document(None if root is None else builder.build(root, ()), builder.lines)


class _Builder:
    def __init__(self, source: str) -> None:
        self.source = source
        self.lines: dict[Location, int] = {}
        self._seen: set[yaml.Node] = set()
        self._repeated = 0

    def build(self, node: yaml.Node, location: Location) -> Any:
        self._repeated += node in self._seen
        self._seen.add(node)
        if self._repeated > _MOST_REPEATED_VALUES:
            raise self._error(node, f"aliases expand to over {_MOST_REPEATED_VALUES:,} values")
        if len(location) > _MOST_DEPTH:
            raise self._error(node, "it is nested too deeply, or an alias refers to itself")
        self.lines.setdefault(location, node.start_mark.line + 1)
        match node, node.tag.removeprefix(_TAG):
            case yaml.MappingNode(), "map":
                return self._mapping(node, location)
            case yaml.SequenceNode(), "seq":
                return [self.build(each, (*location, i)) for i, each in enumerate(node.value)]
            case yaml.ScalarNode(), "str":
                return node.value
            case yaml.ScalarNode(), kind if kind in _SCALARS and re.fullmatch(_SCALARS[kind][0], node.value):
                return _SCALARS[kind][1](node.value)
        tag = node.tag.replace(_TAG, "!!")
        raise self._error(node, f"the tag {tag} is not allowed here: a recipe holds plain data, and never runs code")

    def _mapping(self, node: yaml.Node, location: Location) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(key, "a key must be a name")
            if key.value in mapping:
                raise self._error(
                    key, f"{key.value!r} is given twice, first on line {self.lines[*location, key.value]}"
                )
            self.lines[*location, key.value] = key.start_mark.line + 1
            mapping[key.value] = self.build(value, (*location, key.value))
        merged = mapping.pop("<<", [])
        for defaults in merged if isinstance(merged, list) else [merged]:
            if not isinstance(defaults, dict):
                raise self._error(node, "<< takes a mapping, or a list of them")
            mapping = defaults | mapping
        return mapping

    def _error(self, node: yaml.Node, cause: str) -> InputError:
        return InputError(f"{self.source}, line {node.start_mark.line + 1}: {cause}")
