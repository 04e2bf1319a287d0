"""Whose settings apply to a call: scopes, overrides, bindings and the route to the destinations."""
