"""A tool's JSON Schema, reworded for servers that refuse a whole request over a form that is valid but unusual.

References are written out, each schema has a `type` or else alternatives, and `required` names only properties. A
call is still checked against the tool's own schema.
"""

import functools
from typing import Any

Json = dict[str, Any]

MOST_REFERENCES = 500  # that are written out for one tool, since each may double its size

_TYPE_NAMES = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array", dict: "object"}
_TELLING_KEYWORDS = {
    "object": {"properties", "required", "additionalProperties"},
    "array": {"items", "prefixItems", "minItems", "maxItems"},
    "string": {"pattern", "format", "minLength", "maxLength"},
    "number": {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
}
_DROPPED = {"$schema", "$id", "$comment", "$defs", "definitions", "$ref"}
_ANYTHING = ("string", "number", "boolean", "object", "array")


def plain(schema: Json) -> Json:
    """At the top, it is an object with no alternatives."""
    result = _Rewording(schema).of(schema, within=("#",))
    choices = result.pop("anyOf", [])
    offered = {name: each for choice in choices for name, each in choice.get("properties", {}).items()}
    return result | {"type": "object", "properties": offered | result.get("properties", {})}


class _Rewording:
    def __init__(self, root: Json) -> None:
        self._root, self._references = root, 0

    def of(self, schema: object, within: tuple[str, ...]) -> Json:
        """`within` are the references that are being written out. One that leads back to itself ends as an object."""
        schema = schema if isinstance(schema, dict) else {}
        own = {keyword: value for keyword, value in schema.items() if keyword not in _DROPPED}
        if isinstance(reference := schema.get("$ref"), str):
            self._references += 1
            if reference in within or self._references > MOST_REFERENCES:
                return self.of({"type": "object"} | own, within)
            return self.of(self._target(reference) | own, (*within, reference))
        if isinstance(parts := own.get("allOf"), list) and len(parts) == 1 and isinstance(parts[0], dict):
            del own["allOf"]
            return self.of(parts[0] | own, within)
        if isinstance(choices := own.pop("anyOf", None) or own.pop("oneOf", None), list):
            shared = {keyword: own.pop(keyword) for keyword in ("type",) if keyword in own}
            alternatives = [self.of(shared | each, within) for each in choices if isinstance(each, dict)]
            return self._with_parts(own, within) | {"anyOf": alternatives}
        return _typed(self._with_parts(own, within))

    def _with_parts(self, schema: Json, within: tuple[str, ...]) -> Json:
        reword = functools.partial(self.of, within=within)
        if isinstance(properties := schema.pop("properties", None), dict):
            schema["properties"] = {name: reword(each) for name, each in properties.items()}
        if isinstance(required := schema.get("required"), list):
            schema["required"] = [name for name in schema.get("properties", ()) if name in required]
        for keyword in ("items", "prefixItems", "allOf", "additionalProperties", "propertyNames", "not"):
            match schema.get(keyword):
                case dict(part):
                    schema[keyword] = reword(part)
                case list(parts):
                    schema[keyword] = list(map(reword, parts))
        return schema

    def _target(self, reference: str) -> Json:
        found: Any = self._root
        for name in reference.split("/")[1:]:
            found = found.get(name.replace("~1", "/").replace("~0", "~")) if isinstance(found, dict) else None
        return found if isinstance(found, dict) and reference.startswith("#") else {}


def _typed(schema: Json) -> Json:
    """The values that a schema lists know best what its type is."""
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    if isinstance(values := schema.get("enum"), list) and values:
        by_type: dict[str, list[object]] = {}
        for value in values:
            by_type.setdefault(_TYPE_NAMES.get(type(value), "null"), []).append(value)
        choices = [{"type": name, "enum": each} for name, each in by_type.items()]
        rest = {keyword: value for keyword, value in schema.items() if keyword not in ("type", "enum")}
        return rest | (choices[0] if len(choices) == 1 else {"anyOf": choices})
    if "type" in schema:
        return schema
    if name := next((name for name, keywords in _TELLING_KEYWORDS.items() if keywords & schema.keys()), None):
        return schema | {"type": name}
    return schema | {"anyOf": [{"type": name} for name in _ANYTHING]}
