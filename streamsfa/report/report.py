"""One HTML file that tells what a backtest found, and opens with no network."""

import base64
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from streamsfa.core import archive
from streamsfa.fleet import phrases
from streamsfa.fleet.fleet import Fleet
from streamsfa.fleet.output import Output
from streamsfa.monitor.monitor import Monitor
from streamsfa.monitor.readings import LEARNING
from streamsfa.report import files
from streamsfa.views import assets, charts, episodes, ranking, words
from streamsfa.views.charts import Json
from streamsfa.views.findings import Finding, Findings, headline
from streamsfa.views.rollup import SENSOR, Rollup, Window, points_of

# Points times columns over all assets, and around their episodes: a file of up to about 20 MB.
CELLS, EPISODE_CELLS = 800_000, 600_000
LEAST_POINTS = 32  # for each asset of a huge fleet
MOST_POINTS, MOST_EPISODE_POINTS = 4096, 16_384  # more would make an asset's charts slow
SLACK = 8  # an asset is thinned after this many times its points in rows, since that takes time
MOST_PARTS = 64  # that are left apart, since each takes memory of its own


@dataclass
class _Chart:
    """One asset's points: those that were thinned, and then a part for each later batch."""

    parts: list[Rollup] = field(default_factory=list)
    fresh: int = 0  # rows since it was thinned
    columns: int = 0
    troubled_columns: int = 0  # the same, once it has had an episode


class Report:
    """Collects charts in bounded memory, and writes them and the `findings` as one page."""

    def __init__(self, title: str, findings: Findings) -> None:
        self._title, self._findings = title, findings
        self._charts: defaultdict[str, _Chart] = defaultdict(_Chart)
        self._columns = self._troubled_columns = 0  # of all the charts

    def add(self, output: Output) -> None:
        """Take in an output that the findings have taken in."""
        if output.readings is None:
            return
        chart = self._charts[output.asset]
        chart.parts.append(points := points_of(output.readings))
        chart.fresh += len(points)
        columns = max(chart.columns, len(points.columns))
        troubled = columns if self._findings.tallies[output.asset].story.episodes else 0
        self._columns += columns - chart.columns
        self._troubled_columns += troubled - chart.troubled_columns
        chart.columns, chart.troubled_columns = columns, troubled
        if chart.fresh >= SLACK * self._most:
            self._thin(output.asset, more_to_come=True)
        elif len(chart.parts) > MOST_PARTS:
            chart.parts = [Rollup.joined(chart.parts)]

    def write(
        self, path: str | Path, fleet: Fleet, losses: Sequence[str] = (), lost: bool = False
    ) -> None:
        """Write the page. `losses` say what input was not used, and `lost` that rows were."""
        import jinja2  # here, since the daemon imports this package for its charts

        for name in self._charts:
            self._thin(name, more_to_come=False)
        found = [f for f in self._findings.conclude(fleet) if f.state.name in self._charts]
        data = self._data(
            found, fleet, {"headline": headline(found), "losses": losses, "lost": lost}
        )
        style = files.STYLE.read_text("utf-8")
        sources = files.plotly_script(), *files.SCRIPTS, files.STATIC / "report.js"
        scripts = [source.read_text("utf-8") for source in sources]
        template = Path(__file__).with_name("page.html").read_text("utf-8")
        page = jinja2.Template(template, autoescape=True).render(
            title=self._title,
            policy=files.content_policy(" ".join(map(files.digest, scripts)), files.digest(style)),
            icon="data:image/svg+xml;base64," + base64.b64encode(files.ICON.read_bytes()).decode(),
            style=style,
            marks=files.map_style_marks(),
            scripts=scripts,
            # With no "<" in it, a name cannot end the script element that holds it.
            data=((id, charts.encode(v).decode().replace("<", r"\u003c")) for id, v in data),
        )
        archive.write(path, page.encode())

    @property
    def _most(self) -> int:
        return _share(CELLS, self._columns, MOST_POINTS)

    def _thin(self, name: str, more_to_come: bool) -> None:
        chart, story = self._charts[name], self._findings.tallies[name].story
        points = Rollup.joined(chart.parts)
        newest = int(points.seq[-1])
        detail = _share(EPISODE_CELLS, self._troubled_columns, MOST_EPISODE_POINTS)
        windows = episodes.windows(story.episodes, newest, detail)
        if more_to_come:  # the rows before an episode that may be about to start
            windows.append(Window(newest - max(self._most // 4, episodes.MARGIN), newest))
        chart.parts, chart.fresh = [points.thinned(self._most, windows)], 0

    def _data(self, found: list[Finding], fleet: Fleet, whole: Json) -> Iterator[tuple[str, Json]]:
        summaries = []
        for index, finding in enumerate(found):
            state = finding.state
            points, monitor = self._charts[state.name].parts[0], fleet.monitor(state.name)
            worst = finding.worst
            summaries.append(_summary(finding, points))
            detail = assets.detail(state, finding.episodes, finding.log) | {
                "span": finding.span,
                "baseline": finding.baseline,
                "unlogged": finding.unlogged,
                "worst": worst and finding.episodes.index(worst),
                "episode_count": finding.episode_count,
                "peak_score": float(np.fmax.reduce(points.high[:, points.columns.index("score")])),
                "history": charts.history(points, words.zone(state)),
                "spectra": assets.spectra(fleet.spectra(state.name)),
                "model": _model(monitor, points) if len(monitor.slowness) else None,
                "notes": finding.notes,
            }
            yield f"asset-{index}", detail
        yield "report", whole | {"assets": summaries, "conditions": ranking.CONDITIONS}


def _share(cells: int, columns: int, most: int) -> int:
    """Return the points that each asset may have, where all have so many columns together."""
    return min(max(cells // max(columns, 1), LEAST_POINTS), most)


def _summary(finding: Finding, points: Rollup) -> Json:
    state, worst = finding.state, finding.worst
    summary = assets.summary(state)
    blamed = worst.contributors if worst else []
    summary["named"] += [phrases.name(cause["sensor"], state.labels) for cause in blamed]
    reasons = words.reasons(worst, state) if worst and blamed else []
    return summary | {
        "summary": finding.summary,
        "judged": finding.judged,
        "lead": [*reasons[:2], *words.outlook(state)[:1]],
        "trend": charts.trend(points),
    }


def _model(monitor: Monitor, points: Rollup) -> Json:
    weights = monitor.weights[:, : sum(name.startswith("slow_") for name in points.columns)]
    # A weight is per unit of its sensor, so it takes the sensor's range to compare two of them.
    learned = points[np.flatnonzero(points.flags >> LEARNING & 1)]
    learned = learned.with_columns(tuple(f"{SENSOR}{name}" for name in monitor.inputs))
    spread = np.fmax.reduce(learned.high, initial=np.nan) - np.fmin.reduce(
        learned.low, initial=np.nan
    )
    pull = np.nan_to_num(np.abs(weights) * spread[:, None])
    return {
        "slowness": charts.rounded(monitor.slowness),
        "inputs": monitor.inputs,
        "weights": charts.rounded(weights),
        "shares": np.round(pull / np.maximum(pull.sum(axis=0), np.finfo(float).tiny), 3).tolist(),
    }
