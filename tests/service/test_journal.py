import json
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from streamsfa.fleet.gathering import BATCH_ROWS, Gathering
from streamsfa.service.store import database
from streamsfa.service.store.database import Store
from streamsfa.service.store.journal import Journal
from streamsfa.service.store.span import Arrival, Control, Span
from streamsfa_connectors.payloads.decoder import Decoder
from streamsfa_connectors.records import Records, Waveform


def test_every_kind_of_item_comes_back_as_it_went_in(tmp_path):
    grid = np.array([[1.0, np.nan], [np.inf, 0.1 + 0.2], [5, 6]])
    items = [
        Records("a", ("x", "°\udcff"), np.asfortranarray(grid), np.arange(3.0), True, True, True),
        Control("mute", "a", 7.0, "oil change", 60.0),
        Records("a", ("x",), grid[:, :1], from_file=True, units={"x": "°C"}),
        Records("a", (), grid[:, :0], np.arange(3.0)),
        Waveform("a", ("x", "y"), grid, 25600.0, 1.5, continuous=True, backlog=True),
        Waveform("a", ("x", "y"), grid[:0], units={"x": "g"}),
    ]
    with closing(Store(tmp_path)) as store:
        with store.transaction():
            Journal(store).append(Arrival(7.0, "slot"), items)
        [span] = Journal(store).replay({})
    np.testing.assert_equal([asdict(item) for item in span.items["a"]], [*map(asdict, items)])


def test_positions_come_back_as_last_set_whenever_they_were_folded(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "MOVES_BYTES", 200)
    expected = {}
    for run in range(4):
        with closing(Store(tmp_path)) as store:
            if run % 2:
                assert store.positions("one") == {k: v for k, v in expected.items() if v}
            for step in range(25):
                changes = {f"é{step % 7}": f"{run} {step}", f"é{step * 3 % 7}": None}
                expected |= changes
                with store.transaction():
                    store.set_positions("one", changes)
                    store.set_positions("other", {"é1": "its own"})


def test_a_span_joins_like_records_and_keeps_controls_in_their_place():
    def rows(asset, count, **flags):
        return Records(asset, ("x",), np.zeros((count, 1)), **flags)

    span = Gathering()
    span.add([rows("a", 1), rows("b", BATCH_ROWS), rows("a", 2)])
    span.add([Control("flush", "a"), rows("a", 4), rows("a", 8, partial=True), rows("b", 5)])
    batches = [(item.asset, len(getattr(item, "values", ()))) for item in span.batches()]
    assert batches == [("a", 3), ("a", 0), ("a", 4), ("a", 8), ("b", BATCH_ROWS), ("b", 5)]


MESSAGES = st.tuples(st.sampled_from("abcd"), st.sampled_from(["x", "y", "flush"]))


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.lists(MESSAGES, max_size=8), max_size=6), st.integers(0, 6))
def test_interleaved_rows_keep_each_assets_order_also_in_a_replay(deliveries, saved):
    """Asset `a` was saved after `saved` entries, so their rows are not replayed to it."""
    decoder, live, sent, time = Decoder(), Span(), [], 1_790_000_000
    with TemporaryDirectory() as folder, closing(Store(Path(folder))) as store:
        journal = Journal(store)
        for entry, messages in enumerate(deliveries, 1):
            controls = [Control("flush", asset) for asset, key in messages if key == "flush"]
            for asset, key in messages:
                if key != "flush":
                    time += 1
                    decoder.add(json.dumps({"time": time, key: -time}).encode(), "-", asset)
                    sent.append((entry, asset, (time, key, -time)))
            sent += [(entry, control.asset, "flush") for control in controls]
            delivery = decoder.take(interleave=True)
            items = [*delivery.interleaved, *delivery.records, *controls]
            with store.transaction():
                live.add_entry(journal.append(Arrival(7.0), items), Arrival(7.0), items)
        replayed = list(journal.replay({"a": saved}))
    for asset in "abcd":
        own = [(entry, what) for entry, whose, what in sent if whose == asset]
        assert contents([live], asset) == [what for _, what in own]
        unsaved = [what for entry, what in own if asset != "a" or entry > saved]
        assert contents(replayed, asset) == unsaved


def contents(spans, asset):
    found = []
    for item in (item for span in spans for item in span.batches() if item.asset == asset):
        if isinstance(item, Control):
            found.append(item.action)
        else:
            cells = zip(*np.nonzero(~np.isnan(item.values)), strict=True)
            found += [(item.times[r], item.channels[c], item.values[r, c]) for r, c in cells]
    return found


def test_a_fleet_that_sends_alike_is_one_batch_and_keeps_each_assets_units():
    decoder = Decoder()
    for number in range(100):
        units = {"x": "bar" if number % 2 else "psi"}
        decoder.add_reading("-", f"m{number}", {"x": number}, 1_790_000_000, units=units)
    delivery, span = decoder.take(interleave=True), Span()
    assert (len(delivery.interleaved), delivery.records) == (2, [])
    span.add_entry(1, Arrival(7.0), delivery.interleaved)
    found = {item.asset: (item.values.item(), item.units["x"]) for item in span.batches()}
    assert found == {f"m{n}": (n, "bar" if n % 2 else "psi") for n in range(100)}
