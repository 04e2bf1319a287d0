"""The items that wait in a queue, and what they weigh."""

from collections import Counter, deque

from raindrop.tools.model import ToolList

# In memory a list is held as parsed tools, as documents and as protobuf: about six times its size as JSON.
_LIST_COPIES = 6

type Weight = tuple[int, ToolList | None]
"""An item's own bytes, and the tool list that it may share with other items."""


class Pending[T]:
    """First in, first out. Its owner does the locking."""

    def __init__(self) -> None:
        self.added = 0  # These two only grow, so that a flush can name the item that it waits for.
        self.removed = 0
        self.memory_bytes = 0  # A shared list counts once here.
        self.wire_bytes = 0  # Here it counts for each item, since each is sent with it.
        self._entries: deque[tuple[T, Weight]] = deque()
        self._list_users: Counter[int] = Counter()  # It counts the items that hold each list, by the list's `id`.

    def __len__(self) -> int:
        return len(self._entries)

    def cost(self, weight: Weight) -> int:
        """The memory that one more item would take."""
        size, tools = weight
        return size + (tools.size * _LIST_COPIES if tools and id(tools) not in self._list_users else 0)

    def add(self, item: T, weight: Weight) -> None:
        self.memory_bytes += self.cost(weight)
        self.wire_bytes += _on_the_wire(weight)
        if tools := weight[1]:
            self._list_users[id(tools)] += 1
        self._entries.append((item, weight))
        self.added += 1

    def oldest(self, max_bytes: int) -> tuple[list[T], int]:
        """As many of the oldest items as fit, but at least one, and their bytes on the wire."""
        items: list[T] = []
        total = 0
        # A finaliser may add an item in the middle of this loop, which would break an iterator.
        for index in range(len(self._entries)):
            item, weight = self._entries[index]
            size = _on_the_wire(weight)
            if items and total + size > max_bytes:
                break
            items.append(item)
            total += size
        return items, total

    def remove_up_to(self, count: int) -> None:
        """Let go of the first `count` items that were ever added."""
        while self.removed < count:
            _, weight = self._entries.popleft()
            self.removed += 1
            if tools := weight[1]:
                self._list_users[id(tools)] -= 1
                if not self._list_users[id(tools)]:
                    del self._list_users[id(tools)]
            self.memory_bytes -= self.cost(weight)
            self.wire_bytes -= _on_the_wire(weight)


def _on_the_wire(weight: Weight) -> int:
    size, tools = weight
    return size + (tools.size if tools else 0)
