"""Finding a table's header, and lining its names up with the cells under them."""

import re

from streamsfa_connectors.numerals import is_unit, number
from streamsfa_connectors.tables.cells import NUMBER, SPACES, TEXT, TIME, kind
from streamsfa_connectors.tables.inference.lines import SURE_ROWS, Line, Shape
from streamsfa_connectors.times.finding import names_date_part
from streamsfa_connectors.times.names import is_time_name

MAX_HEADER_ROWS = 8  # between the names and the first row: units, methods, serial numbers

_UNIT = re.compile(r"[(\[].*[)\]]|[^\s(\[]{0,8}[/°%^²³]\S{0,8}|-|(?i:units?|(?:yyyy|dd|hh)\W.*)")
_COMMENT_MARKS = "#%; "
# What some loggers write before the names, as in "#Fields: time temp".
_HEADER_LABEL = re.compile(r"\W+(headers?|fields|columns|names|labels)\W*|\W*\w+:", re.I)
_NO_READING = re.compile(r"comments?|notes?|remarks?|events?|annotations?", re.I)
_NAME_THE_HEADER = "--header LINE (`header` in a config; 0 for none)"


def find_header(
    lines: list[Line],
    first: int,
    typical: list[Line],
    used: int,
    separator: str,
    given: int | None,
) -> tuple[int, int | None, list[str]]:
    """Return where the rows start, which line is the header, and a name for each column."""
    if first == 1 and is_numbering(lines) and given is None:
        return 1, 0, lines[0].cells
    main, start = lines[first].shape, first
    for index in reversed(range(first)):  # rows that lack values may come first
        if lines[index].resembles(main):
            start = index
        elif any(lines[index].cells):
            break
    if given == 0:
        return start, None, []
    worded = [i for i in range(start) if TEXT in lines[i].kinds and TIME not in lines[i].kinds]
    candidates = [0] if given else worded[-MAX_HEADER_ROWS:]
    titles = {i: _aligned(_titles(lines[i], separator, main), typical, used) for i in candidates}
    scores = {i: _header_score(names, lines[i].kinds, used) for i, names in titles.items()}
    best = max(reversed(scores), key=scores.__getitem__, default=None)
    if best is None:
        return start, None, []
    if not given:
        if scores[best] <= 0:
            best = worded[-1]
            if not _is_short_header(titles[best], lines[best], typical[0], used, separator):
                return start, None, []
        _check_header(titles[best], best + 1, lines[start:], typical, used, separator)
    for index in range(best + 1, start):  # a row with a flaw is still to be read, or rejected
        if lines[index].kinds.count(NUMBER) > lines[index].kinds.count(TEXT):
            return index, best, titles[best]
    return start, best, titles[best]


def _titles(line: Line, separator: str, main: Shape) -> list[str]:
    """Return the names in a line, were it the header."""
    text, (first, *rest) = line.text.strip(), line.cells
    if separator != SPACES:
        if rest and len(rest) == main.width and _HEADER_LABEL.fullmatch(first):
            return rest
        names = [re.sub(r"(?i)^\W+(?:fields|columns):", "", first).lstrip(_COMMENT_MARKS) or first]
        names += rest
        row_names = len(names) == main.width - 1 > 1 and text[0] == '"'  # as R writes them
        return ["", *names] if row_names and 0 not in main.times else names
    label, _, after = text.partition(" ")
    labelled = _HEADER_LABEL.fullmatch(label) and len(after.split()) >= main.width
    text = (after if labelled else text).lstrip(_COMMENT_MARKS)
    # A name may hold single spaces if the columns are aligned, or end in a unit in brackets.
    for pattern in r"\S+(?: \S+)*", r'"[^"]*"|\S+', r"\S+(?: [(\[].*?[)\]])?":
        names = [name.strip('"') for name in re.findall(pattern, text)]
        if main.width in (len(names), len(names) + (len(main.times) == 2)):
            return names
    return names if any(map(is_time_name, names[:1])) else []


def _aligned(names: list[str], rows: list[Line], used: int) -> list[str]:
    """Move the names to their columns, where there are more or fewer of them than cells."""
    kinds, count = rows[0].kinds, len(_trimmed(names))
    date = kinds.find(2 * TIME)
    if count == used - 1 and date >= 0 and not any(map(is_time_name, names[date + 1 : date + 2])):
        # One name stands over both the date and the time.
        return [*names[: date + 1], "", *names[date + 1 :]]
    if count < used and count == used - kinds.count(TEXT) and TEXT not in kinds[:2]:
        named = iter(names)  # each value is followed by its unit, which has no name
        return ["" if found == TEXT else next(named, "") for found in kinds[:used]]
    extra = count - used
    moved = names[extra:] if extra > 0 else [""] * -extra + names
    return moved if not _time_agrees(names, rows) and _time_agrees(moved, rows) else names


def _trimmed(names: list[str]) -> list[str]:
    return names[: max((index for index, name in enumerate(names, 1) if name), default=0)]


def _time_agrees(names: list[str], rows: list[Line]) -> bool:
    """Whether the first name of a time stands over one."""
    timely = (i for i, name in enumerate(names) if is_time_name(name) or name.lower() == "year")
    if (index := next(timely, None)) is None or index >= len(rows[0].cells):
        return False
    if TIME in rows[0].kinds:
        return rows[0].kinds[index] == TIME
    values = [number(row.cells[index]) or 0.0 for row in rows[:SURE_ROWS]]
    return rows[0].kinds[index] == NUMBER and values in (sorted(values), sorted(values)[::-1])


def _header_score(names: list[str], kinds: str, used: int) -> float:
    """Favour many different names, a time among them, and few that are units. 0 is no header."""
    dated = any(map(is_time_name, names))
    words = {name for name in names if name and (dated or kind(name) != NUMBER)}
    if len(names) < used or 2 * len(words) < used or (NUMBER in kinds and not dated and used < 3):
        return 0
    return len(words) - sum(map(_is_unit, words)) / 2 + 1.5 * dated


def _is_short_header(names: list[str], line: Line, row: Line, used: int, separator: str) -> bool:
    """Whether a line with too few names is a header, rather than a title."""
    if set(line.kinds.strip()) != {TEXT} or len(names) >= used or line.text.startswith("# "):
        return False
    if len(names) == 1:  # over one column with decimal commas
        return separator == "," and used == 2 and not any("." in cell for cell in row.cells)
    return separator != SPACES or _time_agrees(names, [row])


def _check_header(
    names: list[str], line: int, rest: list[Line], rows: list[Line], used: int, separator: str
) -> None:
    """Refuse more or fewer names than cells, where it is unclear how they line up."""
    row, widest = rows[0], max(len(other.cells) for other in rest)
    anchored = _time_agrees(names, rows) or row.kinds[0] == TIME
    advice = f"name every column, or confirm the line with {_NAME_THE_HEADER}"
    if len(names) >= used:
        sound = anchored or all(_NO_READING.fullmatch(name) for name in names[widest:] if name)
    elif separator == "," and _has_split_numbers(row):
        sound = False
        advice = f"if numbers hold commas, separate cells with semicolons; else {advice}"
    else:  # any name after the time's may be the missing one, unless one heads a whole group
        others = sum(not (is_time_name(name) or names_date_part(name)) for name in names if name)
        sound = anchored and (others == 0 or (others == 1 and used - len(names) > 1))
    if not sound:
        raise ValueError(
            f"line {line} names {len(names)} columns, but the rows have {used} cells: {advice}"
        )


def _has_split_numbers(row: Line) -> bool:
    """Whether decimal or thousands commas may have been taken for separators."""
    points = any("." in cell for cell, k in zip(row.cells, row.kinds, strict=True) if k == NUMBER)
    return not points or bool(re.search(r"(?:^|,)-?\d{1,3},\d{3}(?:\.\d+)?(?:,|$)", row.text))


def is_numbering(lines: list[Line]) -> bool:
    """Whether the first line is the header 0, 1, 2… of a frame whose columns had no names."""
    names = lines[0].cells[1:] if lines[0].cells[:1] == [""] else lines[0].cells
    counts = len(names) > 1 and names == [str(index) for index in range(len(names))]
    return counts and len(lines) > 1 and all("." in cell for cell in lines[1].cells[-len(names) :])


def _is_unit(cell: str) -> bool:
    return is_unit(cell) or bool(_UNIT.fullmatch(cell))


def find_units(lines: list[list[str]]) -> dict[int, str]:
    """Return the cells of the first line under the header that holds mostly units."""
    for cells in lines:
        if 3 * sum(map(_is_unit, cells)) > sum(map(bool, cells)):
            units = (cell.strip("()[]- ") for cell in cells)
            # The first cell is often the row's own label.
            return {i: unit for i, unit in enumerate(units) if unit and (i or is_unit(unit))}
    return {}
