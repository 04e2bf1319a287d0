"""Scopes that the program opens itself, which need not end in the order that they began."""

from raindrop.context import scopes
from raindrop.context.scopes import CURRENT, Activation, Scope


class Block(Activation):
    """A `with` block of the program's. Those in generators may end in any order."""

    def __exit__(self, *exception: object) -> None:
        scope = self.scope
        inner = scopes.current()
        super().__exit__()
        if scope.kind == "block":
            scope.end()
        # An interaction that was begun inside this block and is not finished stays current after the block, unless the
        # block is a span. So does any other inner scope, since blocks in generators may end out of order.
        ends_here = inner and inner.awaits_finish and scope.kind != "block" and scope in inner.chain()
        if scope.open and inner is not scope and not ends_here:
            scope.open = False
            CURRENT.set(inner)


class _MovedBlock(Scope):
    """A copy of an open block under another parent, so that a new interaction keeps the block's settings.

    It is open for exactly as long as the original is.
    """

    def __init__(self, block: Scope, parent: Scope | None) -> None:
        self._block = block
        super().__init__("block", parent=parent, recorder=block.recorder, override=block.override)

    open = property(lambda self: self._block.open, lambda self, value: None)
    ended = property(lambda self: self._block.ended, lambda self, value: None)


def outside_unfinished_turn(scope: Scope | None) -> Scope | None:
    """The parent for a new interaction: the blocks around it, but never an earlier interaction left unfinished."""
    if scope is None or not (scope.awaits_finish or scope.kind == "block"):
        return scope
    parent = next(scope.parent.chain(), None) if scope.parent else None
    if scope.awaits_finish:
        return parent
    outer = outside_unfinished_turn(parent)
    return scope if outer is parent else _MovedBlock(scope, outer)
