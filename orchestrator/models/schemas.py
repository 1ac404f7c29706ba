"""A tool's JSON Schema, in the part of the standard that every provider accepts.

The result only guides the model. Its arguments are still checked against the tool's own schema.

- An open object, such as `dict[str, Any]`, stays open.
- `Any`, and the items of a bare `list`, become a union of the JSON types.
- A `Literal`, or an enum with no type, gets its type.
- A union or a `$ref` at the root becomes one object with the arguments of every arm.
- An argument named like `$filter`, or not in ASCII, gets a plain name. The tool gets its own name back.
"""

import re
from dataclasses import dataclass
from typing import Any

Schema = dict[str, Any]

_UNIONS = "anyOf", "oneOf", "allOf"
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
_TYPES |= {list: "array", dict: "object"}
_NOT_AT_ROOT = {"$schema", "$ref", "enum", "const", "not", "if", "then", "else", *_UNIONS}
# Anthropic's rule for the name of an argument.
_ARGUMENT_NAME = re.compile(r"[\w.-]{1,64}", re.ASCII)


@dataclass
class PortableSchema:
    schema: Schema
    renamed: dict[str, str]
    """The name that the model sees, for each argument whose own name a provider would reject."""
    is_closed: bool
    """Whether every object forbids other keys, so that a provider's strict mode changes no meaning."""
    is_typed: bool
    """Whether every value has a type and every object lists its keys, as JSON-schema modes demand."""


def portable(schema: Schema) -> PortableSchema:
    """Raises ValueError, with the reason, for a schema that cannot be adapted."""
    adapter = _Adapter()
    try:
        root = adapter.adapt(_flat_root(schema, schema))
        renamed = _rename_arguments(root)
        for reference in adapter.references:
            _resolve(root, reference)
    except (AttributeError, TypeError, RecursionError):
        raise ValueError("it is not a valid JSON Schema") from None
    return PortableSchema(root, renamed, adapter.is_closed and adapter.is_typed, adapter.is_typed)


def _resolve(root: Schema, reference: str) -> Any:
    start, *steps = reference.split("/")
    found: Any = root
    try:
        for step in steps:
            found = found[
                int(step) if isinstance(found, list) else step.replace("~1", "/").replace("~0", "~")
            ]
    except (LookupError, ValueError):
        found = None
    if start != "#" or found is None:
        raise ValueError(f"it refers to {reference}, which it does not define")
    return found


def _flat_root(schema: Schema, root: Schema) -> Schema:
    """Providers want one plain object, so a union becomes an object with the arguments of all its arms."""
    if "$ref" in schema:
        schema = _flat_root(_resolve(root, schema["$ref"]), root) | schema
    flat = {key: value for key, value in schema.items() if key not in _NOT_AT_ROOT}
    properties, required = dict(flat.get("properties") or {}), list(flat.get("required") or ())
    for union in _UNIONS:
        arms = [_flat_root(arm, root) for arm in schema.get(union, ())]
        for name in dict.fromkeys(name for arm in arms for name in arm["properties"]):
            forms = [arm["properties"][name] for arm in arms if name in arm["properties"]]
            forms = [form for index, form in enumerate(forms) if form not in forms[:index]]
            properties.setdefault(name, forms[0] if len(forms) == 1 else {"anyOf": forms})
        needs = [arm.get("required", []) for arm in arms]
        combine = any if union == "allOf" else all
        required += [name for need in needs for name in need if combine(name in each for each in needs)]
        if union != "allOf" and all(needs) and any(need != needs[0] for need in needs):
            choice = "; or ".join(", ".join(need) for need in needs)
            flat["description"] = f"{flat.get('description', '')} Give {choice}.".strip()
    flat |= {"type": "object", "properties": properties}
    return flat | {"required": list(dict.fromkeys(required))} if required else flat


def _rename_arguments(root: Schema) -> dict[str, str]:
    renamed: dict[str, str] = {}
    properties = root["properties"]
    for name in properties:
        if not _ARGUMENT_NAME.fullmatch(name):
            stem = new = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")[:56] or "argument"
            number = 1
            while new in properties or new in renamed.values():
                number += 1
                new = f"{stem}_{number}"
            renamed[name] = new
            properties[name]["description"] = f"{name}: {properties[name].get('description', '')}".strip(": ")
    root["properties"] = {renamed.get(name, name): value for name, value in properties.items()}
    if "required" in root:
        root["required"] = [renamed.get(name, name) for name in root["required"]]
    return renamed


def _any_value(depth: int = 2) -> Schema:
    """Every array must say what its items are, so arrays directly inside arrays have to end somewhere."""
    arms: list[Schema] = [{"type": name} for name in ("string", "number", "boolean", "null")]
    arms.append({"type": "object", "additionalProperties": True})
    return {"anyOf": [*arms, {"type": "array", "items": _any_value(depth - 1)}] if depth else arms}


class _Adapter:
    def __init__(self) -> None:
        self.is_closed = self.is_typed = True
        self.references: list[str] = []

    def adapt(self, given: Schema | bool) -> Schema:
        node = {} if isinstance(given, bool) else dict(given)
        if not isinstance(node.get("required", []), list):  # before draft 4, a flag on the property
            del node["required"]
        if "$ref" in node:
            self.references.append(node["$ref"])
        for key in ("properties", "$defs", "definitions"):
            if key in node:
                node[key] = {name: self.adapt(each) for name, each in node[key].items() if each is not False}
        if union := next((key for key in _UNIONS if key in node), None):
            return self._adapt_union(node, union)
        if "$ref" in node:
            return node
        types = _types(node)
        if not types:
            self.is_typed = False
            return {key: value for key, value in node.items() if key != "type"} | _any_value()
        if len(types) > 1 and "type" not in node and "enum" in node:
            values = node.pop("enum")
            return node | {
                "anyOf": [{"type": t, "enum": [v for v in values if _TYPES[type(v)] == t]} for t in types]
            }
        node["type"] = types[0] if len(types) == 1 else types
        if "array" in types:
            self._adapt_array(node)
        if "object" in types:
            self._adapt_object(node)
        return node

    def _adapt_union(self, node: Schema, union: str) -> Schema:
        """Kimi wants the type in each arm, and not beside them."""
        keys = ("type", "items", "properties", "required", "additionalProperties")
        shared = {key: node.pop(key) for key in keys if key in node}
        arms = []
        for arm in node[union]:
            own = {} if isinstance(arm, bool) else arm
            merged = own if "$ref" in own else shared | own
            if "properties" in shared and "properties" in own:
                merged["properties"] = shared["properties"] | own["properties"]
            arms.append(self.adapt(merged))
        return node | {union: arms}

    def _adapt_array(self, node: Schema) -> None:
        if isinstance(node.get("items"), list):  # a tuple, before draft 2020-12
            node["prefixItems"] = node.pop("items")
        if positions := [self.adapt(each) for each in node.get("prefixItems", ())]:
            node["prefixItems"] = positions
            if node.get("items") is False:
                node["maxItems"] = len(positions)
            if not node.get("items"):
                node["items"] = {"anyOf": positions}
        node["items"] = self.adapt(node.get("items", {}))

    def _adapt_object(self, node: Schema) -> None:
        others = node.get("additionalProperties")
        if isinstance(others, dict) and others:
            node["additionalProperties"] = self.adapt(others)
        elif others == {} or (others is None and not node.get("properties")):
            node["additionalProperties"] = True  # Some servers take silence to mean that no key is allowed.
        self.is_closed &= others is False
        self.is_typed &= not node.get("additionalProperties")


def _types(node: Schema) -> list[str]:
    """The types that a schema states, or else those that its other keywords imply."""
    stated = node.get("type", [])
    if known := [
        name for name in ([stated] if isinstance(stated, str) else stated) if name in _TYPES.values()
    ]:
        return known
    values = [node["const"]] if "const" in node else node.get("enum", [])
    implied = [_TYPES[type(value)] for value in values]
    implied += ["object"] if node.keys() & {"properties", "additionalProperties"} else []
    implied += ["array"] if node.keys() & {"items", "prefixItems"} else []
    return list(dict.fromkeys(implied))
