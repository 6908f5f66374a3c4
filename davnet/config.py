"""Base classes of the typed builders."""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Self, TypeAliasType, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    ModelWrapValidatorHandler,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from davnet.errors import InputError


def _ascending(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] >= ends[1]:
        raise ValueError("a range is (low, high)")
    return ends


type Range = Annotated[tuple[float, float], AfterValidator(_ascending)]

METRES = object()
"""Marks a field as a length, as in ``radius: Annotated[float, METRES]``, so that `Config.scaled` changes it."""


class Config(BaseModel):
    """Frozen settings that refuse unknown fields.

    A subclass of your own is stored with its name under ``"type"``. That name is looked up among the classes that are
    already imported, so loading never imports anything.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def replace(self, changes: Mapping[str, Any] | None = None, /, **fields: Any) -> Self:
        """A validated copy with some fields changed. Keys of ``changes`` may be paths: ``"stages.0.radius"``."""
        # The changes are validated together, since each alone may be inconsistent.
        data: Any = self
        values = {**(changes or {}), **fields}
        # A part and its type go in before its fields, which they would otherwise wipe out.
        for path in sorted(values, key=lambda path: (path.count("."), not f".{path}".endswith(".type"))):
            data = _with_value(data, path.split("."), values[path], path)
        changed = dict(data)
        if changed.get("type") == self.type_name() and self._stores_type():
            del changed["type"]  # A notebook may have defined another class of that name since.
        return type(self).model_validate(changed)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """As in pydantic, except that ``update`` is validated, so that a misspelt field is not ignored."""
        return self.replace(update) if update else super().model_copy(deep=deep)

    def scaled(self, ratio: float) -> Self:
        """A copy in which every field that is marked `METRES`, at any depth, is ``ratio`` times as long."""

        def scale(value: Any, is_length: bool) -> Any:
            if isinstance(value, tuple | list):
                return [scale(each, is_length) for each in value]
            if isinstance(value, dict):
                return {key: scale(each, is_length) for key, each in value.items()}
            if isinstance(value, Config):
                return value.scaled(ratio)
            return value * ratio if is_length and isinstance(value, int | float) else value

        fields = type(self).model_fields
        lengths = {name for name, field in fields.items() if any(map(_has_metres, [field.annotation, *field.metadata]))}
        return self.replace({name: scale(value, name in lengths) for name, value in self})

    def differences(self, other: Self) -> list[str]:
        """One line, ``path: ours -> theirs``, for each setting that differs."""
        ours, theirs = (dict(_leaves(each.model_dump(mode="json"))) for each in (self, other))
        paths = [path for path in ours | theirs if ours.get(path) != theirs.get(path)]
        return [f"{path}: {ours.get(path)} -> {theirs.get(path)}" for path in paths]

    @classmethod
    def type_name(cls) -> str:
        """What files call this class: its bare name if it is built in, and else with its module's."""
        return cls.__name__ if _is_built_in(cls) else f"{_module_name(cls)}.{cls.__name__}"

    @classmethod
    def _stores_type(cls) -> bool:
        return "type" not in cls.model_fields and (issubclass(cls, ComponentConfig) or not _is_built_in(cls))

    @model_serializer(mode="wrap")
    def _with_type(self, serialise: SerializerFunctionWrapHandler) -> Any:
        # Pydantic's own serialiser knows only the fields of the class that the parent declares.
        return {"type": self.type_name(), **dict(self)} if self._stores_type() else serialise(self)

    @model_validator(mode="wrap")
    @classmethod
    def _as_named_type(cls, data: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(data, dict):
            return validate(data)
        if "type" in data and "type" not in cls.model_fields:
            fields = {name: value for name, value in data.items() if name != "type"}
            return cls._member(str(data["type"])).model_validate(fields)
        if cls.__abstractmethods__:
            raise ValueError(f"give a 'type', one of: {cls._member_names()}")
        return validate(data)

    @classmethod
    def _members(cls) -> list[type[Self]]:
        own = [] if cls.__abstractmethods__ else [cls]
        return own + [member for child in cls.__subclasses__() for member in child._members()]

    @classmethod
    def _member_names(cls) -> str:
        return ", ".join(sorted({member.type_name() for member in cls._members()}))

    @classmethod
    def _member(cls, name: str) -> type[Self]:
        members = {member.type_name(): member for member in cls._members()}  # A redefinition wins.
        if name in members:
            return members[name]
        module, _, bare = name.rpartition(".")
        # A module may still offer a class that has moved or been renamed.
        offered = getattr(sys.modules.get(module), "__dict__", {}).get(bare)
        namesakes = [each for each in members.values() if each.__name__ == bare and not _is_built_in(each)]
        same = [each for each in members.values() if each is offered]
        same = same or [each for each in namesakes if _may_be_one_module(module, _module_name(each))]
        if len(same) == 1:
            return same[0]
        hint = f" If it has moved to {_module_name(namesakes[0])}, import it into {module} too." if namesakes else ""
        raise ValueError(
            f"unknown type {name!r}: import the module that defines it first (--plugin on the command line), "
            f"or use one of: {cls._member_names()}.{hint if module else ''}"
        )


class ComponentConfig(Config):
    """The root of each family of interchangeable parts. Subclassing a family's config adds a member."""


def _has_metres(annotation: Any) -> bool:
    parts = [annotation.__value__] if isinstance(annotation, TypeAliasType) else get_args(annotation)
    return annotation is METRES or any(map(_has_metres, parts))


def _is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("davnet.")


def _module_name(kind: type) -> str:
    """For a script, the name that it would be imported by."""
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return Path(file).stem if file and kind.__module__ == "__main__" and file.endswith(".py") else kind.__module__


def _may_be_one_module(stored: str, present: str) -> bool:
    """A notebook has no name, and a file may be imported with its package's name or without."""
    shorter, longer = sorted((stored, present), key=len)
    return not stored or "__main__" in (stored, present) or longer.endswith(f".{shorter}")


def _with_value(node: Any, keys: list[str], value: Any, path: str) -> Any:
    if not keys:
        return value
    key, *deeper = keys
    if isinstance(node, Config):
        node = _Fields(node)
    if isinstance(node, _Fields) and key == "type" and "type" not in node.names:
        # Another type has other fields, so it starts from its own defaults.
        return node if value == node.get("type") else {"type": value}
    if isinstance(node, tuple | list) and key.isdecimal() and int(key) < len(node):
        items = list(node)
        items[int(key)] = _with_value(items[int(key)], deeper, value, path)
        return items
    if isinstance(node, _Fields) and key in node.names:
        node[key] = _with_value(node[key], deeper, value, path)
        return node
    if type(node) is dict and (key in node or not deeper):
        return {**node, key: _with_value(node.get(key), deeper, value, path)}
    choices = f"; there are: {', '.join(node)}" if isinstance(node, dict) else ""
    raise InputError(f"cannot set {path}: there is no {key!r} at that place{choices}")


class _Fields(dict[str, Any]):
    """A config's fields while they are being changed. Unlike a plain dict, it takes no new keys."""

    def __init__(self, config: Config) -> None:
        super().__init__({"type": config.type_name()} if config._stores_type() else {})
        self.update(config)
        self.names = type(config).model_fields.keys()


def _leaves(node: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if not isinstance(node, dict | list):
        yield path, node
        return
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield from _leaves(child, f"{path}.{key}" if path else str(key))
