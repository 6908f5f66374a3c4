"""A JSON Schema of a config's files, with which editors complete and check them."""

from typing import Any, override

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema

from davnet.config import Config


def config_schema(root: type[Config]) -> dict[str, Any]:
    """Wherever a family's member may stand, it lists every imported one, told apart by ``type``."""
    kinds, met = [root], list[type[Config]]()

    class Generator(GenerateJsonSchema):
        @override
        def model_schema(self, schema: Any) -> JsonSchemaValue:
            result = super().model_schema(schema)
            if issubclass(kind := schema["cls"], Config):
                met.append(kind)
                if kind._stores_type():
                    result["properties"] = {"type": {"const": kind.type_name()}} | result.get("properties", {})
            return result

        @override
        def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> JsonSchemaValue:
            return {}  # A user's field of a type that JSON Schema cannot describe takes anything.

    # Members have fields of further families, so repeat until no new class turns up.
    while True:
        references, schema = models_json_schema([(kind, "validation") for kind in kinds], schema_generator=Generator)
        found = dict.fromkeys(each for kind in met for each in (kind, *_members(kind)))
        if found.keys() <= set(kinds):
            break
        kinds = list(dict.fromkeys((*kinds, *found)))

    targets = {kind: reference["$ref"] for (kind, _), reference in references.items()}
    families = {targets[kind]: family for kind in kinds if (family := _family(kind, targets))}
    return {"$schema": Generator.schema_dialect, **_with_families({"$ref": targets[root], **schema}, families)}


def _members(kind: type[Config]) -> list[type[Config]]:
    return list({each.type_name(): each for each in kind._members()}.values())  # A redefinition wins, as in loading.


def _family(kind: type[Config], targets: dict[Any, str]) -> dict[str, Any] | None:
    """What may stand where ``kind`` is declared, if that is more than itself."""
    if (members := _members(kind)) == [kind] or "type" in kind.model_fields:
        return None
    return {
        "properties": {"type": {"enum": sorted(each.type_name() for each in members if each._stores_type())}},
        "anyOf": [{"$ref": targets[each]} | ({} if each is kind else {"required": ["type"]}) for each in members],
    }


def _with_families(node: Any, families: dict[str, dict[str, Any]]) -> Any:
    if isinstance(node, list):
        return [_with_families(each, families) for each in node]
    if not isinstance(node, dict):
        return node
    changed = {key: _with_families(value, families) for key, value in node.items()}
    return changed | families[changed.pop("$ref")] if changed.get("$ref") in families else changed
