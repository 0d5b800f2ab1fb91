"""A file's first lines, each with the kinds of its cells."""

from functools import lru_cache
from typing import NamedTuple

from streamsfa_connectors.tables.cells import NUMBER, TEXT, TIME

SURE_ROWS = 16  # of one shape; a preamble has fewer


class Shape(NamedTuple):
    times: tuple[int, ...]
    labelled: bool  # starts with a word and has no time, as the "key, value" lines of a preamble
    width: int


@lru_cache(maxsize=256)
def _shape(kinds: str) -> Shape:
    times = tuple(index for index, found in enumerate(kinds) if found == TIME)
    return Shape(times, not times and kinds.lstrip().startswith(TEXT), len(kinds))


class Line(NamedTuple):
    text: str
    cells: list[str]
    kinds: str

    @property
    def shape(self) -> Shape:
        return _shape(self.kinds)

    def resembles(self, main: Shape) -> bool:
        """Whether this is one of the table's rows, though maybe short of values."""
        if main.times:
            return main.times[0] in self.shape.times
        if main.labelled:
            return self.shape == main and NUMBER in self.kinds
        return self.shape[:2] == main[:2] and len(self.kinds) > main.width // 2 and any(self.cells)
