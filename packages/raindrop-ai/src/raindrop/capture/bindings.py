"""Which set-up records an agent: the one that wrapped it, or the one that its framework was set up with."""

from raindrop.context.bindings import Binding, bind, binding_for

__all__ = ["Binding", "bind", "binding_for"]
