"""Checking a value against a JSON Schema that a server wrote."""

from typing import Any

from jsonschema import Draft202012Validator, validators
from jsonschema.exceptions import best_match
from referencing import Registry

from actors.values.encoding import to_json


class Schema:
    def __init__(self, schema: dict[str, Any]) -> None:
        dialect = validators.validator_for(schema, default=Draft202012Validator)
        # A pattern is in JavaScript's syntax and could run for ever, so the server checks those itself.
        lenient = validators.extend(dialect, {"pattern": lambda *_: None})  # type: ignore[no-untyped-call]
        if '"patternProperties":' in to_json(schema):
            schema = {}
        # Without $schema, or a reference to the root would bring the strict dialect back.
        schema = {key: value for key, value in schema.items() if key != "$schema"}
        self._validator = lenient(schema, registry=Registry())  # an empty registry fetches no $ref

    def flaw_in(self, value: Any) -> str | None:
        try:
            flaw = best_match(self._validator.iter_errors(value))
        except Exception:
            return None  # The schema is broken, which need not make the tool useless.
        return None if flaw is None else f"at {flaw.json_path}: {flaw.message[:500]}"
