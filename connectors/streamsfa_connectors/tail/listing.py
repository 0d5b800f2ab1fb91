"""The files that a source's path stands for, with their rotated copies."""

import glob
import os
import re
import stat
from collections.abc import Collection
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple, Self

from streamsfa_connectors.names import asset_name, legible, unrotated

_WILDCARDS = {"**/": "(?:.*/)?", "*": "[^/]*", "?": "[^/]", "{asset}": "(?P<asset>[^/]+)"}
_UNFINISHED = re.compile(r"^\.|(~|\.(tmp|temp|part|partial|filepart|swp|lock))$", re.I)
FOLDERS = 64  # whose real paths are remembered; files are listed a folder at a time
OLDEST = (0,)  # the rotation of a file that was given a name of no known form


class Stamp(NamedTuple):
    """Changes whenever a file does."""

    modified: int  # ns
    size: int
    inode: int
    changed: int

    @classmethod
    def of(cls, found: os.stat_result) -> Self:
        return cls(found.st_mtime_ns, found.st_size, found.st_ino, found.st_ctime_ns)


class Listed(NamedTuple):
    origin: str  # the path before any rotation
    asset: str
    matched: bool  # by the pattern itself, not only as a rotated copy of a match
    rotation: tuple[int, ...]  # sorts the copies of one origin from oldest to newest


def stamp(path: str) -> Stamp | None:
    try:
        found = os.stat(path)  # noqa: PTH116 - a Path for each of thousands of files costs more
    except OSError:
        return None
    return Stamp.of(found) if stat.S_ISREG(found.st_mode) else None


class Pattern:
    """A path, folder or glob, in which `{asset}` matches like `*` and names the asset."""

    def __init__(self, path: str, base: Path, avoid: Collection[Path], by_folder: bool) -> None:
        self._path = base.absolute() / Path(path).expanduser()
        self._base = str(base.absolute())
        self._avoid = tuple(f"{place.resolve()}/" for place in avoid)
        self._real_folder = lru_cache(FOLDERS)(os.path.realpath)
        self._by_folder = by_folder
        self._known: dict[str, Listed | None] = {}
        if path.count("{asset}") > 1:
            raise ValueError(f"{path!r} has {{asset}} twice: write * for one of them")

    def __str__(self) -> str:
        return str(self._path)

    @property
    def names_seen(self) -> int:
        """How many names the last listing went through, wanted or not."""
        return len(self._known)

    def covers(self, path: str) -> bool:
        return self._sort(path, _regex(self._whole())) is not None

    def _whole(self) -> Path:
        return self._path / "*" if self._path.is_dir() else self._path

    def list(self) -> dict[str, Listed]:
        whole = self._whole()
        folders, regex = [str(whole.parent)], _regex(whole)
        if not whole.parent.is_dir():
            wanted = folders[0].replace(self._base, glob.escape(self._base), 1)
            folders = glob.glob(wanted.replace("{asset}", "*") + "/", recursive=True)  # noqa: PTH207
        known = {}
        for folder in folders:
            for path in files_in(folder):
                known[path] = self._known[path] if path in self._known else self._sort(path, regex)
        self._known = known
        return {path: listed for path, listed in known.items() if listed}

    def _sort(self, path: str, regex: re.Pattern[str]) -> Listed | None:
        file = Path(path)
        name, suffix = unrotated(file.name)
        origin = file.with_name(name)
        direct = regex.fullmatch(path)
        found = regex.fullmatch(str(origin)) or direct
        if not found or (file != self._path and _UNFINISHED.search(file.name)):
            return None
        if self._is_avoided(file) or (suffix and self._is_avoided(origin)):
            return None
        asset = found.groupdict().get("asset")
        asset = asset or (file.parent.name if self._by_folder else asset_name(file))
        numbers = [int(digits) for digits in re.findall(r"\d+", suffix)]
        counted = len(suffix) < len("202401")  # log.2 is older than log.1, unlike dates
        rotation = (0, *(-n if counted else n for n in numbers)) if suffix else (1,)
        return Listed(str(origin), legible(asset), direct is not None, rotation)

    def _is_avoided(self, file: Path) -> bool:
        folder = self._real_folder(file.parent)  # resolving a whole path for each file is slow
        real = file.resolve() if file.is_symlink() else f"{folder.rstrip('/')}/{file.name}"
        return f"{real}/".startswith(self._avoid)


def files_in(folder: str) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            return [entry.path for entry in entries]
    except OSError:
        return []


@cache
def _regex(pattern: Path) -> re.Pattern[str]:
    tokens = re.findall(r"\*\*/|\{asset\}|\[!?(?:0-9|a-z|A-Z|\w)+\]|.", str(pattern), re.S)
    return re.compile("".join(map(_translate, tokens)))


def _translate(token: str) -> str:
    if len(token) > 1 and token[0] == "[":  # a set of characters, or just part of a name
        return f"(?:{token.replace('[!', '[^')}|{re.escape(token)})"
    return _WILDCARDS.get(token) or re.escape(token)
