"""The durable state: one SQLite file with the journal, models, source positions and outbox."""

import contextlib
import json
import re
import secrets
import sqlite3
import threading
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from streamsfa.service.store.folder import STATE
from streamsfa.views.overview import DeadLetter
from streamsfa_connectors.records import Reject

FORMAT = 2
APPLICATION = int.from_bytes(b"sSFA")
PAGE_BYTES = 1024  # a small commit then fits one block of the disk, not several
LOG_PAGES = 4000  # the write-ahead log is folded into the file at this length
CACHE_PAGES = 500  # little is ever read twice
MOVES_BYTES = 1 << 20  # of changes to positions, after which they are folded into their table
ZLIB_WINDOW = 32 << 10  # bytes: as far back as it looks for a match
DEAD_LETTERS_KEPT = 1000
DEAD_LETTER_LENGTH = 500  # of each field: enough to recognise a message by

_SCHEMA = f"""
PRAGMA page_size = {PAGE_BYTES};
PRAGMA application_id = {APPLICATION};
PRAGMA user_version = 1;
BEGIN;
CREATE TABLE facts (key TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID;
CREATE TABLE positions (source TEXT, key BLOB, value BLOB, PRIMARY KEY (source, key));
CREATE TABLE journal (id INTEGER PRIMARY KEY, data BLOB);
CREATE TABLE assets (name TEXT PRIMARY KEY, through INTEGER, state TEXT, model BLOB);
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY, sink TEXT, through INTEGER, kind TEXT, asset TEXT, lines BLOB
);
CREATE INDEX outbox_by_sink ON outbox (sink);
CREATE TABLE dead_letters (
    id INTEGER PRIMARY KEY, time REAL, origin TEXT, reason TEXT, content TEXT
);
COMMIT;
PRAGMA journal_mode = WAL;
"""
_TO_FORMAT_2 = """
BEGIN;
CREATE TABLE moves (id INTEGER PRIMARY KEY, data BLOB);
PRAGMA user_version = 2;
COMMIT;
"""


class Store:
    """Any thread may use it. To open it for writing, hold the folder's lock."""

    def __init__(self, state_dir: Path, read_only: bool = False) -> None:
        self.path = state_dir / STATE
        self._lock = threading.RLock()
        self._durable: bool | None = None
        self._closed = False
        self._moved, self._recent_moves = 0, b""  # the bytes in `moves`, and the end of their text
        with self._explained():
            if not read_only and not self.path.exists():
                self._create()
            self._verify()
            self._db = self._connect("ro" if read_only else "rw")
            self._db.executescript(
                f"PRAGMA wal_autocheckpoint = {LOG_PAGES}; PRAGMA secure_delete = OFF;"
                f"PRAGMA cache_size = {CACHE_PAGES};"
                f"PRAGMA journal_size_limit = {2 * LOG_PAGES * PAGE_BYTES}"
            )
            if read_only:
                self._db.execute("BEGIN")  # one moment's view, even while a daemon writes
            elif self.execute("PRAGMA user_version")[0][0] < FORMAT:
                self._db.executescript(_TO_FORMAT_2)

    @contextlib.contextmanager
    def transaction(self, durable: bool = False) -> Iterator[None]:
        """Commit all or nothing. A power cut can undo what came after the last `durable` one."""
        with self._lock, self._explained():
            if durable is not self._durable:
                self._db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                self._durable = durable
            with self._db:
                yield

    def execute(self, statement: str, *values: object) -> list[Any]:
        """Run a statement and return its rows. One that writes belongs in a `transaction`."""
        with self._lock:
            try:
                return self._db.execute(statement, values).fetchall()
            except sqlite3.Error as error:
                raise self._explain(error) from error

    def fact(self, key: str, default: Any = None) -> Any:
        found = self.execute("SELECT value FROM facts WHERE key = ?", key)
        try:
            return json.loads(found[0][0]) if found else default
        except ValueError as error:
            raise self.damaged(f"its {key} cannot be read") from error

    def set_fact(self, key: str, value: object) -> None:
        self.execute(
            "INSERT INTO facts VALUES (?, ?) ON CONFLICT (key)"
            " DO UPDATE SET value = excluded.value WHERE value != excluded.value",
            *(key, json.dumps(value)),
        )

    def positions(self, source: str) -> dict[str, str]:
        with self.transaction():
            self._fold_moves()
        found = self.execute("SELECT key, value FROM positions WHERE source = ?", source)
        return {_text(key): _text(value) for key, value in found}

    def set_positions(self, source: str, changes: Mapping[str, str | None]) -> None:
        """Append the changes as one row. In place, each would write a page of its own."""
        if not changes:
            return
        if not self._moved or self._moved > MOVES_BYTES:  # an earlier run may have left some
            self._fold_moves()
        text = json.dumps([source, changes]).encode()
        # Each position is much like its last, which is worth a thorough search if it is near.
        packer = zlib.compressobj(9 if len(text) < ZLIB_WINDOW else 1, zdict=self._recent_moves)
        data = packer.compress(text) + packer.flush()
        self.execute("INSERT INTO moves (data) VALUES (?)", data)
        self._moved += len(data)
        self._recent_moves = (self._recent_moves + text)[-ZLIB_WINDOW:]

    def _fold_moves(self) -> None:
        latest, recent = {}, b""
        for (data,) in self.execute("SELECT data FROM moves ORDER BY id"):
            try:
                text = zlib.decompressobj(zdict=recent).decompress(data)
            except zlib.error as error:
                raise self.damaged("a read position cannot be read") from error
            recent = (recent + text)[-ZLIB_WINDOW:]
            source, changes = json.loads(text)
            latest.update({(source, _bytes(key)): value for key, value in changes.items()})
        for place, value in latest.items():
            self.execute("DELETE FROM positions WHERE source = ? AND key = ?", *place)
            if value is not None:
                self.execute("INSERT INTO positions VALUES (?, ?, ?)", *place, _bytes(value))
        if latest:
            self.execute("DELETE FROM moves")
        self._moved, self._recent_moves = 0, b""

    def add_dead_letters(self, time: float, rejects: Sequence[Reject], count: int = 0) -> None:
        """Keep the newest. `count` is how many there were, if `rejects` are only the last."""
        kept = rejects[-DEAD_LETTERS_KEPT:]
        first = self.dead_letter_count() + max(count, len(rejects)) - len(kept) + 1
        for number, reject in enumerate(kept, first):
            fields = _shortened([reject.origin, reject.reason, reject.content])
            self.execute("INSERT INTO dead_letters VALUES (?,?,?,?,?)", number, time, *fields)
        self.execute("DELETE FROM dead_letters WHERE id < ?", first + len(kept) - DEAD_LETTERS_KEPT)

    def dead_letter_count(self) -> int:
        return int(self.execute("SELECT coalesce(max(id), 0) FROM dead_letters")[0][0])

    def dead_letters(self, count: int) -> list[DeadLetter]:
        newest = "SELECT time, origin, reason, content FROM dead_letters ORDER BY id DESC LIMIT ?"
        found = self.execute(newest, count)
        return [DeadLetter(row[0], row[1], row[2], _field_names(row[3])) for row in found]

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._db.close()

    def damaged(self, how: object) -> ValueError:
        return ValueError(
            f"the store {self.path} is damaged ({how}) and is left as it is; restore its folder "
            "from a backup, or move the folder away to learn new baselines"
        )

    def _connect(self, mode: str) -> sqlite3.Connection:
        uri = f"{self.path.absolute().as_uri()}?mode={mode}"
        return sqlite3.connect(uri, uri=True, check_same_thread=False)

    def _create(self) -> None:
        """Make the file under another name, so that an empty one always means damage."""
        log = self.path.with_name(f"{STATE}-wal")
        if log.exists() and log.stat().st_size:
            raise self.damaged("it is gone, and its write-ahead log is not")
        for leftover in self.path.parent.glob(f"{STATE}.new*"):
            leftover.unlink()
        draft = self.path.with_name(f"{STATE}.new")
        draft.touch(mode=0o600)  # SQLite gives its other files the same mode
        with contextlib.closing(sqlite3.connect(draft)) as db:
            db.executescript(_SCHEMA)
            with db:
                db.execute("INSERT INTO facts VALUES ('id', ?)", [json.dumps(secrets.token_hex(6))])
        draft.replace(self.path)

    def _verify(self) -> None:
        """Look before writing: even closing a writable connection rewrites parts of the file."""
        if not self.path.stat().st_size:
            raise self.damaged("it is empty")
        with contextlib.closing(self._connect("ro")) as db:
            if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION:
                raise self.damaged("it is not a streamsfa store")
            if (found := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
                raise ValueError(
                    f"the store {self.path} is in format {found}, and this release reads up to "
                    f"format {FORMAT}; upgrade streamsfa"
                )
            if (verdict := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise self.damaged(verdict.splitlines()[-1])

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise self._explain(error) from error

    def _explain(self, error: sqlite3.Error) -> Exception:
        if self._closed:
            return OSError("the daemon has stopped")
        if type(error) is sqlite3.DatabaseError:
            return self.damaged(error)
        return OSError(
            f"cannot use the store {self.path}: {error}. Check that its disk has space and can be "
            "written, then start again; all that was acknowledged is kept"
        )


def _field_names(content: str) -> str:
    """Return what can be shown of a message. A device may send its password as any other field.

    >>> _field_names('{"user": "me", "password": "x'), _field_names("hunter2")
    ('{"user": …, "password": …}', '')
    """
    names = re.findall(r'[{,]\s*("[\w .-]+")\s*:', content) if content.startswith("{") else []
    return "{" + ", ".join(f"{name}: …" for name in names) + "}" if names else ""


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")  # a file's name need not be valid Unicode


def _text(data: bytes) -> str:
    return data.decode(errors="surrogatepass")


def _shortened(fields: Iterable[str | bytes]) -> Iterator[str]:
    for field in fields:
        start = field[:DEAD_LETTER_LENGTH]
        data = start.encode(errors="replace") if isinstance(start, str) else start
        yield data.decode(errors="replace")
