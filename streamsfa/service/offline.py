"""A state folder with no daemon on it: reading it, adding a request, or starting it off."""

import contextlib
import time
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

from streamsfa.fleet.settings import AssetSettings
from streamsfa.service.config import sources
from streamsfa.service.config.schema import Monitoring
from streamsfa.service.engine import Engine
from streamsfa.service.pipeline import finish
from streamsfa.service.requests import Request
from streamsfa.service.store import folder
from streamsfa.service.store.database import Store
from streamsfa.service.store.journal import Journal
from streamsfa.service.store.span import Arrival, Span
from streamsfa.views.overview import DEAD_LETTERS_SHOWN, Overview
from streamsfa_connectors.tail.settings import FileSettings


def overview(state_dir: Path) -> Overview:
    """Return the assets as the next start will find them. This changes nothing in the store."""
    folder.require_state(state_dir)
    with contextlib.closing(Store(state_dir, read_only=True)) as store:
        engine = replayed(store)
        return Overview(
            assets=list(engine.states.values()),
            dead_letters=store.dead_letters(DEAD_LETTERS_SHOWN),
            dead_letter_count=store.dead_letter_count(),
            warnings=[*engine.monitoring.unmatched(engine.states).values()],
        )


def submit(state_dir: Path, request: Request) -> str:
    """Put a request in the journal. Its events reach the sinks at the next start."""
    folder.require_state(state_dir)
    with folder.lock(state_dir), contextlib.closing(Store(state_dir)) as store:
        engine = replayed(store)
        controls = request.controls(engine.states)
        span, arrival = Span(), Arrival(time.time())
        with store.transaction(durable=True):
            span.add_entry(Journal(store).append(arrival, controls), arrival, controls)
        finish(engine.score(span))
        return request.outcome(engine.refusals)


def replayed(store: Store, outlines: Mapping[str, sources.Outline] | None = None) -> Engine:
    """Return the stored models with the journal played on them, in memory only."""
    engine = Engine.as_stored(store, outlines or sources.stored_outlines(store))
    for span in Journal(store).replay(engine.saved):
        finish(engine.score(span))
    return engine


def create(
    state_dir: Path,
    models: Iterable[tuple[str, bytes]],
    settings: AssetSettings,
    positions: Iterable[tuple[FileSettings, Mapping[str, str]]] = (),
) -> None:
    """Make a new state folder, from which a daemon carries on.

    `models` are assets' names with their `Fleet.dump`, made under `settings`. With `positions`, a
    source that has those settings starts after what the models have seen.
    """
    files = list(positions)
    monitoring = Monitoring(settings.model_dump(mode="json", exclude_unset=True))
    with folder.lock(state_dir):
        if (state_dir / folder.STATE).exists():
            raise ValueError(f"{state_dir} already holds a state: name a new folder")
        # Built aside, so that a failure half way leaves no state with only some of the assets.
        with TemporaryDirectory(dir=state_dir) as draft:
            with contextlib.closing(Store(Path(draft))) as new:
                for name, model in models:
                    Engine.seed(new, monitoring, name, model)
                slots = sources.assign_slots(new, [source for source, _ in files])
                with new.transaction(durable=True):
                    new.set_fact("monitoring", asdict(monitoring))
                    for slot, (_, places) in zip(slots, files, strict=True):
                        new.set_positions(slot, places)
            new.path.replace(state_dir / folder.STATE)
