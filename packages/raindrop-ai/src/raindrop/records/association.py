"""The attributes that tie a span to a user, an event or a conversation."""

from raindrop.guard import contained
from raindrop.records import attributes as names
from raindrop.tools.jsonio import Json, dumps, encodable


def association(**values: object) -> Json:
    return {names.ASSOCIATION + key: _attribute(value) for key, value in values.items() if value is not None}


def _attribute(value: object) -> str | float:
    """Numbers and booleans stay as they are, if OTLP can hold them. All else becomes text."""
    if isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**63):
        return value
    with contained("a property"):
        return dumps(value) if isinstance(value, dict | list) else encodable(str(value))
    return ""
