"""Running stages side by side, where each does most of its work without the GIL."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")


def ahead(items: Iterator[Item], count: int) -> Iterator[Item]:
    """Yield the items, of which a thread makes up to `count` before they are asked for.

    No item may be None. An error is raised where its item would have come.

    >>> list(ahead(iter("abc"), 2))
    ['a', 'b', 'c']
    """
    thread = ThreadPoolExecutor(1)
    try:
        upcoming = deque(thread.submit(next, items, None) for _ in range(count))
        while (item := upcoming.popleft().result()) is not None:
            upcoming.append(thread.submit(next, items, None))
            yield item
    finally:
        thread.shutdown(cancel_futures=True)
