"""Base classes of the typed builders."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, ModelWrapValidatorHandler, model_serializer, model_validator

from davnet.errors import InputError


def _ascending(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] >= ends[1]:
        raise ValueError("a range is (low, high)")
    return ends


type Range = Annotated[tuple[float, float], AfterValidator(_ascending)]


class Config(BaseModel):
    """Frozen settings that refuse unknown fields."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def replace(self, changes: Mapping[str, Any] | None = None, /, **fields: Any) -> Self:
        """A validated copy with some fields changed. Keys of ``changes`` may be paths: ``"stages.0.radius"``."""
        # The changes are validated together, since each alone may be inconsistent.
        data: Any = dict(self)
        values = {**(changes or {}), **fields}
        # A part and its type go in before its fields, which they would otherwise wipe out.
        for path in sorted(values, key=lambda path: (path.count("."), not path.endswith(".type"))):
            data = _with_value(data, path.split("."), values[path], path)
        return type(self).model_validate(data)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """As in pydantic, except that ``update`` is validated, so that a misspelt field is not ignored."""
        return self.replace(update) if update else super().model_copy(deep=deep)

    def differences(self, other: Self) -> list[str]:
        """One line, ``path: ours -> theirs``, for each setting that differs."""
        ours, theirs = (dict(_leaves(each.model_dump(mode="json"))) for each in (self, other))
        paths = [path for path in ours | theirs if ours.get(path) != theirs.get(path)]
        return [f"{path}: {ours.get(path)} -> {theirs.get(path)}" for path in paths]


class ComponentConfig(Config):
    """The root of each family of interchangeable parts. Subclassing a family's config adds a member.

    A stored config names its class under ``"type"``. That name is looked up among the family's subclasses
    that are already imported, so loading never imports anything.
    """

    @classmethod
    def type_name(cls) -> str:
        built_in = cls.__module__.startswith("davnet.")
        return cls.__name__ if built_in else f"{cls.__module__}.{cls.__name__}"

    @model_serializer
    def _with_type(self) -> dict[str, Any]:
        return {"type": self.type_name(), **dict(self)}

    @model_validator(mode="wrap")
    @classmethod
    def _as_named_type(cls, data: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if isinstance(data, dict) and "type" in data:
            fields = {name: value for name, value in data.items() if name != "type"}
            return cls._member(str(data["type"])).model_validate(fields)
        if isinstance(data, dict) and cls.__abstractmethods__:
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
        # A user's class may have moved, as when its file ran as __main__ and is now imported.
        moved = [members[known] for known in members if known.endswith(f".{name.rpartition('.')[2]}")]
        if len(moved) == 1:
            return moved[0]
        raise ValueError(
            f"unknown type {name!r}: import the module that defines it first (--plugin on the command line), "
            f"or use one of: {cls._member_names()}"
        )


def _with_value(node: Any, keys: list[str], value: Any, path: str) -> Any:
    if not keys:
        return value
    key, *deeper = keys
    if isinstance(node, ComponentConfig):
        # Another type has other fields, so it starts from its own defaults.
        node = {} if key == "type" and value != node.type_name() else {"type": node.type_name(), **dict(node)}
    elif isinstance(node, Config):
        node = dict(node)
    if isinstance(node, tuple | list) and key.isdecimal() and int(key) < len(node):
        items = list(node)
        items[int(key)] = _with_value(items[int(key)], deeper, value, path)
        return items
    if isinstance(node, dict) and (key in node or not deeper):
        return {**node, key: _with_value(node.get(key), deeper, value, path)}
    choices = f"; there are: {', '.join(node)}" if isinstance(node, dict) else ""
    raise InputError(f"cannot set {path}: there is no {key!r} at that place{choices}")


def _leaves(node: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if not isinstance(node, dict | list):
        yield path, node
        return
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield from _leaves(child, f"{path}.{key}" if path else str(key))
