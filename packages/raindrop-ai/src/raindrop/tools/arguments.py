"""Carry a call's arguments between a tool as it was written and the same tool after a repair."""

from typing import Any
from urllib.parse import quote

import msgspec

from raindrop.tools.jsonio import Json, without_surrogates
from raindrop.tools.schemas import pointer, properties_of, resolve


class ArgumentMap(msgspec.Struct, frozen=True):
    schema: Json  # the repaired one
    renamed: dict[str, str]  # top-level properties, from the old name to the new
    were_optional: dict[str, list[str]]  # by the path of their object, the properties whose null means "left out"

    def back(self, arguments: Any) -> Any:
        """What the model sent, as the original tool takes it."""
        return _Mapping(self, forward=False).apply("#", self.schema, arguments)

    def forward(self, arguments: Any) -> Any:
        """Arguments for the original tool, as the repaired one takes them."""
        return _Mapping(self, forward=True).apply("#", self.schema, arguments)


class _Mapping:
    """One walk down the repaired schema and a value together."""

    def __init__(self, changes: ArgumentMap, forward: bool) -> None:
        self.changes, self.forward = changes, forward
        self.done: dict[tuple[str, int], Any] = {}  # so that unions and circles of references are not walked again
        self.validators: dict[str, Any] = {}

    def apply(self, path: str, node: Any, value: Any) -> Any:
        if not isinstance(node, dict) or not isinstance(value, dict | list):
            return value
        key = (path, id(value))
        if key not in self.done:
            self.done[key] = value
            self.done[key] = self._apply(path, node, value)
        return self.done[key]

    def _apply(self, path: str, node: Json, value: Json | list[Any]) -> Any:
        if isinstance(value, dict) and "properties" in node:
            return self._object(path, node, value)
        if isinstance(value, list) and ("items" in node or "prefixItems" in node):
            return self._array(path, node, value)
        if isinstance(reference := node.get("$ref"), str):
            return self.apply(reference, resolve(self.changes.schema, reference), value)
        for index, branch in enumerate(node.get("anyOf") or ()):
            mapped = self.apply(f"{path}/anyOf/{index}", branch, value)
            if self._fits(f"{path}/anyOf/{index}", mapped if self.forward else value):
                return mapped
        return value

    def _object(self, path: str, node: Json, value: Json) -> Json:
        new_names = self.changes.renamed if path == "#" else {}
        old_names = {new: old for old, new in new_names.items()}
        were_optional = self.changes.were_optional.get(path, [])
        result = {}
        for given, member in value.items():
            sent = new_names.get(given, given) if self.forward else given
            member = self.apply(pointer(f"{path}/properties", sent), properties_of(node).get(sent), member)
            if self.forward:
                result[sent] = member
            elif member is not None or sent not in were_optional:
                result[old_names.get(sent, sent)] = member
        if self.forward:
            result |= {name: None for name in were_optional if name not in result}
        return result

    def _array(self, path: str, node: Json, value: list[Any]) -> list[Any]:
        keyword = "prefixItems" if "prefixItems" in node else "items"
        leading = node[keyword] if isinstance(node[keyword], list) else []
        return [
            self.apply(f"{path}/{keyword}/{index}", leading[index], item)
            if index < len(leading)
            else self.apply(f"{path}/items", node.get("items"), item)
            for index, item in enumerate(value)
        ]

    def _fits(self, path: str, value: Any) -> bool:
        # Imported here for the reason given in `rules.metaschema`.
        import jsonschema_rs

        try:
            if path not in self.validators:
                whole = without_surrogates(self.changes.schema) | {"$id": "urn:tool"}
                whole.pop("$schema", None)
                part = {"$defs": {"tool": whole}, "$ref": "urn:tool#" + quote(path[1:], safe="/$~%")}
                self.validators[path] = jsonschema_rs.Draft202012Validator(part, offline=True)
            return bool(self.validators[path].is_valid(without_surrogates(value)))
        except ValueError:  # The schema has a fault that this target lets pass, so the branch cannot be told.
            return False
