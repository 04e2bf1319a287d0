"""For integrations: the *binding* that says which set-up records an agent, from a `wrap` or else a `setup`."""

from raindrop.context.bindings import Binding, bind, binding_for, bound_to, carry, everywhere

__all__ = ["Binding", "bind", "binding_for", "bound_to", "carry", "everywhere"]
