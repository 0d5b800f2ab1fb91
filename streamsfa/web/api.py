"""The JSON API, the metrics and the health check. docs/dashboard.md describes each answer.

Handlers run in the server's one thread, not in a pool, so that `pacing` can count their cost.
"""

import asyncio
import contextlib
import functools
import heapq
import math
import time
from collections import Counter
from dataclasses import asdict
from typing import get_args

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from streamsfa.fleet import phrases
from streamsfa.fleet.encode import iso_time
from streamsfa.fleet.output import Moment
from streamsfa.monitor import durations
from streamsfa.service.daemon import Daemon
from streamsfa.service.store.span import Command
from streamsfa.views import assets, charts, ranking, words
from streamsfa.views.charts import Json
from streamsfa.views.episodes import Story
from streamsfa.views.overview import AssetState, Overview, SourceState
from streamsfa.web import metrics
from streamsfa_connectors.times.values import parse_time

PAGE = 50  # assets in one answer, unless `limit` asks for more
POINTS = 800  # about one for each pixel of a chart
ZOOMED_POINTS = 4096  # for chosen rows, so that an episode shows all that is kept of it
STUCK_AFTER = 120.0  # seconds; compiling the kernels on a small box must not count as stuck
TREND_SECONDS = 7 * 86_400
TREND_ROWS = 10_000  # for an asset with no times


class Api:
    """Answers from a running daemon."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._trends: dict[str, tuple[range, list[float]]] = {}  # and the `seq`s that they serve
        self.routes = [
            Route("/api/fleet", self.fleet),
            Route("/api/asset", self.asset),
            Route("/api/history", self.history),
            Route("/api/spectra", self.spectra),
            *(
                Route(f"/api/{command}", functools.partial(self.submit, command), methods=["POST"])
                for command in get_args(Command)
            ),
            Route("/metrics", self.metrics),
            Route("/healthz", self.health),
        ]

    async def fleet(self, request: Request) -> Response:
        overview = self._daemon.overview()
        search, wanted = (request.query_params.get(name) for name in ("search", "condition"))
        if wanted and wanted not in ranking.CONDITIONS:
            known = ", ".join(ranking.CONDITIONS)
            raise HTTPException(400, f"condition is {wanted!r}: use one of {known}")
        conditions = [ranking.condition(state) for state in overview.assets]
        matching = [
            state
            for state, condition in zip(overview.assets, conditions, strict=True)
            if condition == (wanted or condition)
            and (not search or ranking.matches(state.name, search))
        ]
        page = heapq.nsmallest(int(_size(request, "limit", PAGE)), matching, ranking.rank)
        letters = [{**asdict(dead), "time": iso_time(dead.time)} for dead in overview.dead_letters]
        return _answer(
            **_engine(overview),
            **_supply(overview),
            total=len(overview.assets),
            needing_attention=sum(state.needs_attention for state in overview.assets),
            acknowledged=sum(state.acknowledged for state in overview.assets),
            muted=sum(state.muted_until is not None for state in overview.assets),
            stale=sum(_is_stale(state, overview) for state in overview.assets),
            counts=Counter(conditions),
            matching=len(matching),
            assets=[self._summary(state, overview) for state in page],
            warnings=overview.warnings,
            misfits={state.name: state.misfit for state in overview.assets if state.misfit},
            dead_letters={"count": overview.dead_letter_count, "recent": letters},
            counters=overview.counters,
        )

    async def asset(self, request: Request) -> Response:
        overview = self._daemon.overview()
        state, history = _named(request, overview), self._daemon.history
        story = Story(history.events(state.name))
        story.catch_up(state)
        return _answer(
            **_engine(overview),
            **_supply(overview),
            **self._summary(state, overview),
            **assets.detail(state, story.episodes[::-1], story.log[::-1]),
            sensors=history.recent(state.name, 0).sensors,
            notes=state.notes,
            ignored=state.ignored,
            left_out=list(phrases.left_out(state.ignored)),
            misfit=state.misfit,
            undoable=state.undoable,
        )

    async def history(self, request: Request) -> Response:
        state = _named(request, self._daemon.overview())
        name, history, query = state.name, self._daemon.history, request.query_params
        span, most = _size(request, "span", math.inf), POINTS
        if query.get("first") or query.get("last"):
            rows = _size(request, "first", 0), _size(request, "last", math.inf)
            points, most = history.rows(name, *rows), ZOOMED_POINTS
        elif span < math.inf and not (query.get("start") or query.get("end")):
            points = history.recent(name, span)
        else:
            end = _place(request, "end", history.newest(name) if span < math.inf else span)
            start = _place(request, "start", end - span if span < math.inf else -span)
            points = history.between(name, start, end)
        zone, sensors = words.zone(state), query.getlist("sensor")
        return _answer(**charts.history(points.thinned(most), zone, sensors))

    async def spectra(self, request: Request) -> Response:
        name = _named(request, self._daemon.overview()).name
        return _answer(spectra=assets.spectra(self._daemon.spectra(name)))

    async def submit(self, command: Command, request: Request) -> Response:
        name, query = _named(request, self._daemon.overview()).name, request.query_params
        try:
            seconds = durations.seconds(query.get("for", "")) if command == "mute" else 0.0
        except ValueError as error:
            raise HTTPException(400, f"for: {error}") from None
        try:
            submit = self._daemon.submit
            message = await asyncio.to_thread(submit, command, name, query.get("note", ""), seconds)
        except ValueError as error:
            raise HTTPException(409, str(error)) from None
        if command == "remove":
            self._trends.pop(name, None)
        return _answer(message=message)

    async def metrics(self, request: Request) -> Response:
        text = metrics.exposition(self._daemon.overview())
        return Response(text, media_type=metrics.CONTENT_TYPE)

    async def health(self, request: Request) -> Response:
        engine = _engine(self._daemon.overview())
        response = _answer(**engine)
        response.status_code = 503 if engine["stuck"] else 200
        return response

    def _summary(self, state: AssetState, overview: Overview) -> Json:
        alarm = self._daemon.history.last_event(state.name, "alarm_start")
        return assets.summary(state) | {
            "needs_attention": state.needs_attention,
            "acknowledged": state.acknowledged,
            "note": state.note,
            "muted_until": iso_time(state.muted_until),
            "stale": _is_stale(state, overview),
            "last_seen": iso_time(state.last_seen),
            "last_alarm": alarm and assets.moment(Moment(seq=alarm.seq, time=alarm.time), state),
            "trend": self._trend(state),
        }

    def _trend(self, state: AssetState) -> list[float]:
        """Return the recent trend of wear, worked out again only when it can have changed."""
        serves, trend = self._trends.get(state.name, (range(0), []))
        if state.seq not in serves and state.status != "learning":
            span = TREND_ROWS if state.time is None else TREND_SECONDS
            points = self._daemon.history.recent(state.name, span)
            trend = charts.trend(points)
            rows = state.seq - int(points.seq[0]) if len(trend) > 1 else 0
            serves = range(state.seq, state.seq + rows // charts.TREND_POINTS // 2 + 1)
            self._trends[state.name] = serves, trend
        return trend


def _engine(overview: Overview) -> Json:
    return {"now": iso_time(time.time()), "stuck": overview.since_turn > STUCK_AFTER}


def _supply(overview: Overview) -> Json:
    """Return what every page needs besides its assets."""
    sources = [_source(source) for source in overview.sources]
    return {"sources": sources, "sinks": overview.sinks, "condition_names": ranking.CONDITIONS}


def _source(source: SourceState) -> Json:
    return {"name": source.name, **asdict(source.health), "ignored": source.ignored}


def _is_stale(state: AssetState, overview: Overview) -> bool:
    """Tell whether an asset's source gives nothing. Of an unknown source, any failure counts."""
    for source in overview.sources:
        if source.key == state.source:
            return source.health.waiting or not source.health.ok
    return not all(source.health.ok for source in overview.sources)


def _answer(**fields: object) -> Response:
    return Response(charts.encode(fields), media_type="application/json")


def _named(request: Request, overview: Overview) -> AssetState:
    name = request.query_params.get("asset")
    if name is None:
        raise HTTPException(400, "name an asset, as in ?asset=pump")
    for state in overview.assets:
        if state.name == name:
            return state
    raise HTTPException(404, f"there is no asset named {name!r}")


def _size(request: Request, name: str, default: float) -> float:
    text = request.query_params.get(name)
    if not text:
        return default
    with contextlib.suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise HTTPException(400, f"{name} is {text!r}: give a number that is not negative")


def _place(request: Request, name: str, default: float) -> float:
    text = request.query_params.get(name)
    try:
        return parse_time(text) if text else default
    except ValueError as error:
        raise HTTPException(400, f"{name}: {error}") from None
