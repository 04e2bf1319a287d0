"""Whose settings apply to a call: frames, overrides, bindings and the route to the destinations."""
