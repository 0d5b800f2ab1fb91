"""The fleet and each asset's state: what the journal adds up to."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from typing import Any, Self, get_args

from streamsfa.fleet.fleet import Fleet, misfit
from streamsfa.fleet.output import Event, EventKind, Output
from streamsfa.fleet.phrases import spoken
from streamsfa.service import status
from streamsfa.service.config.schema import Monitoring
from streamsfa.service.config.sources import Outline
from streamsfa.service.store.database import Store
from streamsfa.service.store.span import Command, Control, Span
from streamsfa.views.overview import AssetState
from streamsfa_connectors.records import Records, Waveform

MODEL_BYTES = 32 << 10  # taken for a model's size until it has been saved once
_COMMANDS = get_args(Command)


class Engine:
    """Starts from the models in the store. `states` may be copied by other threads."""

    def __init__(self, store: Store, monitoring: Monitoring, sources: Mapping[str, Outline]):
        self.monitoring = monitoring
        self.fleet = Fleet(monitoring.for_fleet)
        self.states: dict[str, AssetState] = {}
        self.saved: dict[str, int] = {}  # the last journal entry in each stored model
        self.unsaved_bytes = 0
        self.removed: set[str] = set()  # assets whose models are still in the store
        self.fresh: set[str] = set()  # the assets for which the last span held new input
        self.refusals: dict[Control, str] = {}  # why commands of the last span did nothing
        self._store, self._sources = store, sources
        self._sizes: dict[str, int] = {}
        self._unsaved: dict[str, None] = {}
        for name, through, text in store.execute("SELECT name, through, state FROM assets"):
            [(model,)] = store.execute("SELECT model FROM assets WHERE name = ?", name)
            self.saved[name], self._sizes[name] = through, len(model)
            try:
                self.fleet.restore(name, model)
                self.states[name] = self._restored(json.loads(text))
            except (ValueError, TypeError) as error:
                raise store.damaged(f"the model of {name!r} cannot be read: {error}") from error

    @classmethod
    def as_stored(cls, store: Store, sources: Mapping[str, Outline]) -> Self:
        """Return an engine with the settings that the store was last run with."""
        return cls(store, Monitoring(**store.fact("monitoring", {})), sources)

    @staticmethod
    def seed(store: Store, monitoring: Monitoring, name: str, model: bytes) -> None:
        """Put a model that was made elsewhere into a store."""
        fleet = Fleet(monitoring.for_fleet)
        fleet.restore(name, model)
        state = AssetState(name, **fleet.standing(name))
        _store_model(store, replace(state, unseen=status.present(state)), 0, model)

    def score(self, span: Span) -> Iterator[Output]:
        self.fresh, self.refusals = set(), {}
        for item in span.batches():
            if not isinstance(item, Control):
                if item.asset not in self.states:
                    yield from map(self._forget, self.fleet.make_room())
                yield self._feed(item, span)
            elif item.asset in self.states or item.action == "hole":
                yield self._control(item)
            elif item.action in _COMMANDS:
                self.refusals[item] = "it has been removed"

    def save(self, through: int) -> Iterator[None]:
        """Store the models that changed, one at each step. None may be scored until the last."""
        for name in self._unsaved:
            model = self.fleet.dump(name)
            _store_model(self._store, self.states[name], through, model)
            self.saved[name], self._sizes[name] = through, len(model)
            yield
        self._unsaved, self.unsaved_bytes = {}, 0

    def delete_removed(self) -> None:
        """Do this in the transaction that trims the journal, whose replay needs those models."""
        for name in self.removed - self.states.keys():
            self._store.execute("DELETE FROM assets WHERE name = ?", name)
        self.removed.clear()

    def misfit(self, asset: str, fleet: Fleet, source: str | None) -> str | None:
        """Say which of a model's channels its source's settings keep from it, if any."""
        outline = self._sources.get(source or "")
        if not outline or not (outline.exclude or outline.include):
            return None
        monitor = fleet.monitor(asset)
        used = tuple(str(name) for name in monitor.inputs if name not in monitor.ignored)
        gone = outline.shuts_out(used) if monitor.progress >= 1 else []
        return misfit([f"{name!r} is in the model, and its source leaves it out" for name in gone])

    def _restored(self, stored: dict[str, Any]) -> AssetState:
        state = AssetState(**stored)
        if "unseen" not in stored and not state.acknowledged:  # format 1
            state = replace(state, unseen=status.present(state))
        # The settings may have changed, and with them the labels, limits and misfits.
        now = self._standing(state, state.source)
        now["silent"] = state.silent
        return replace(state, **now)

    def _standing(self, state: AssetState, source: str | None) -> dict[str, Any]:
        now = self.fleet.standing(state.name)
        now["misfit"] = now["misfit"] or self.misfit(state.name, self.fleet, source)
        outline = self._sources.get(source or "")
        return now | {"source": source, "zone": outline and outline.timezone}

    def _feed(self, item: Records | Waveform, span: Span) -> Output:
        name, output = item.asset, self.fleet.feed(item)
        if name not in self.fleet.assets:
            return output
        state, last = self.states.get(name) or AssetState(name), span.last[name]
        now = self._standing(state, last.source)
        absent = state.silent and not state.frozen
        waiting = isinstance(item, Waveform) or self.fleet.is_pending(name)
        # Repeats, refused rows and a battery's level say nothing new of the machine.
        if output.readings is not None or (waiting and not output.dropped):
            first = span.first[name].time
            self.fresh.add(name)
            now |= status.heard(state, first, last.time, output.readings)
            if absent:
                output.events.insert(0, _event(state, "resumed", first, "input is back"))
        else:
            now["silent"] |= absent
        return self._update(state, now, output)

    def _control(self, control: Control) -> Output:
        name = control.asset
        state = self.states.get(name) or AssetState(name)
        if control.action == "remove":
            return self._forget(self.fleet.remove(name))
        try:
            output, changes = self._carry_out(control, state)
        except ValueError as error:
            self.refusals[control] = str(error)
            return Output(name)
        if name not in self.fleet.assets:
            return output
        now = self._standing(state, state.source)
        now["silent"] |= state.silent and not state.frozen
        return self._update(state, now | changes, output)

    def _carry_out(self, control: Control, state: AssetState) -> tuple[Output, dict[str, Any]]:
        """Return what a control leads to, and the fields of the state that it sets."""
        fleet, name, time, text = self.fleet, control.asset, control.time, control.text

        def said(kind: EventKind, message: str, **details: Any) -> Output:
            return Output(name, events=[_event(state, kind, time, message, **details)])

        match control.action:
            case "flush":
                return fleet.flush(name), {}
            case "rebaseline" | "accept" | "undo":
                return getattr(fleet, control.action)(name, text), {}
            case "hole":
                rows = None if control.amount is None else int(control.amount)
                return fleet.report_hole(name, text or "", rows), {}
            case "interrupted":
                fleet.report_interruption(name, time, text or "")
            case "silent" | "offline" if not state.silent and state.muted_until is None:
                if control.amount in (None, state.last_seen or 0.0):  # or input has come since
                    why = text or f"no fresh input for {spoken(time - (state.last_seen or time))}"
                    return said("silent", why, severity="warning"), {"silent": True}
            case "ack":
                if not state.unseen and not (text and state.acknowledged):
                    raise ValueError("nothing to acknowledge")
                message = f"acknowledged: {text}" if text else "acknowledged"
                return said("acknowledged", message, episode=state.episode, note=text), {}
            case "mute":
                fleet.mute(name)
                seconds = control.amount or 0.0
                message = f"muted for {spoken(seconds)}" + (f": {text}" if text else "")
                return said("muted", message, note=text), {"muted_until": time + seconds}
            case "unmute":
                if state.muted_until is None:
                    raise ValueError("it is not muted")
                fleet.mute(name, False)
                return said("unmuted", "no longer muted"), {"muted_until": None}
        return Output(name), {}

    def _update(self, state: AssetState, now: dict[str, Any], output: Output) -> Output:
        name = state.name
        if output.events:
            now |= status.attention(state, output.events, now)
        self.states[name] = replace(state, **now)
        if name not in self._unsaved:
            self._unsaved[name] = None
            self.unsaved_bytes += self._sizes.get(name, MODEL_BYTES)
        return output

    def _forget(self, output: Output) -> Output:
        for known in (self.states, self._unsaved, self._sizes, self.saved):
            known.pop(output.asset, None)
        self.removed.add(output.asset)
        return output


def _store_model(store: Store, state: AssetState, through: int, model: bytes) -> None:
    shallow = {field.name: getattr(state, field.name) for field in fields(state)}  # `asdict` copies
    row = state.name, through, json.dumps(shallow), model
    with store.transaction():
        store.execute("REPLACE INTO assets VALUES (?, ?, ?, ?)", *row)


def _event(state: AssetState, kind: EventKind, time: float, message: str, **details: Any) -> Event:
    return Event(state.name, kind, state.seq, time, message=message, **details)
