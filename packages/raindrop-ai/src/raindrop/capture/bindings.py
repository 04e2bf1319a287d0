"""For integrations: which set-up records an agent. It is the one that wrapped it, or else its framework's."""

from raindrop.context.bindings import Binding, bind, binding_for, bound_to, carry, everywhere

__all__ = ["Binding", "bind", "binding_for", "bound_to", "carry", "everywhere"]
