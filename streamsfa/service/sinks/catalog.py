"""Making the sinks that a config names.

Each type is imported where it is made, so that a daemon holds only the libraries that it uses.
"""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from streamsfa.service.sinks import Sink
from streamsfa.service.sinks.jsonl.disk import Caller
from streamsfa.service.sinks.jsonl.stream import StreamSink
from streamsfa.service.sinks.settings import JsonlSettings, NotifySettings, WebhookSettings

if TYPE_CHECKING:
    from streamsfa.service.config.loading import Config
    from streamsfa.service.sinks.mqtt.sink import MqttSinkSettings

SinkSettings: TypeAlias = "JsonlSettings | MqttSinkSettings | NotifySettings | WebhookSettings"
SINK_TYPES = {
    "jsonl": "streamsfa.service.sinks.settings:JsonlSettings",
    "mqtt": "streamsfa.service.sinks.mqtt.sink:MqttSinkSettings",
    "notify": "streamsfa.service.sinks.settings:NotifySettings",
    "webhook": "streamsfa.service.sinks.settings:WebhookSettings",
}


def make_sinks(config: "Config", state_id: str) -> dict[str, Sink | Path]:
    """Return a sink for each table, or the path of a file that needs no outbox, by unique name."""
    sinks: dict[str, Sink | Path] = {}
    for number, settings in enumerate(config.sink, 1):
        try:
            if settings.name in sinks:
                raise ValueError("name is taken by another sink")
            # Under a lasting id, a broker ends a crashed daemon's connection before it takes the
            # new one. Otherwise the old one's last will would later say "offline".
            sink = _make(config, settings, client_id=f"sfa{state_id}si{number}")
        except (ValueError, OSError) as error:
            raise ValueError(f"[[sink]] {number}: {error}") from error
        name = settings.name or (sink.name if isinstance(sink, Sink) else str(sink))
        if name in sinks:
            name = f"{name} ({number})"
        if isinstance(sink, Sink):
            sink.name = name
        sinks[name] = sink
    return sinks


def check(config: "Config", send_test: bool = False) -> list[str]:
    """Return a line for each sink, or raise a ValueError that names the tables at fault."""
    lines, failures = [], []
    for number, (name, sink) in enumerate(make_sinks(config, "check").items(), 1):
        try:
            tested = send_test and isinstance(sink, Sink) and sink.send_test()
            lines.append(f"writes to {name}" + (", which took a test message" if tested else ""))
        except OSError as error:
            failures.append(f"[[sink]] {number}: the test did not reach {name}: {error}")
    if failures:
        raise ValueError("\n".join([*failures, *lines]))
    return lines


def own_topics(config: "Config") -> list[str]:
    """Return the topic filters that the sinks publish on, which no source may read."""
    return [topic for sink in config.sink if sink.type == "mqtt" for topic in sink.filters]


def own_files(config: "Config") -> list[Path]:
    """Return the files that the sinks write, which no source may read."""
    return [
        file
        for sink in config.sink
        if sink.type == "jsonl" and (path := sink.place(config.base)) and _answers(path)
        for file in sink.files(path)
    ]


def _make(config: "Config", settings: SinkSettings, client_id: str) -> Sink | Path:
    public_url = config.web.public_url if config.web else None
    if settings.type == "mqtt":
        from streamsfa.service.sinks.mqtt.sink import MqttSink

        return MqttSink(settings, config.base, client_id, public_url)
    if settings.type == "notify":
        from streamsfa.service.sinks.notify import NotifySink

        return NotifySink(settings, config.base, public_url)
    if settings.type == "webhook":
        from streamsfa.service.sinks.webhook import WebhookSink

        return WebhookSink(settings, config.base)
    path = settings.place(config.base)
    if path and not _answers(path):
        return path  # whose readings will wait for its disk
    if path and path.is_dir():
        raise ValueError(f"path {path} is a folder: name a file in it")
    for source in config.source:
        if path and source.type == "file" and config.base / source.path == path:
            raise ValueError(f"path {path} is a source's too: write to another file")
    # A name such as /dev/stdout stands for a stream, even when a file is behind it.
    if path is None or (path.exists() and (not path.is_file() or path.parent == Path("/dev"))):
        return StreamSink(path)
    return path


def _answers(path: Path) -> bool:
    """Whether a path can be looked at, which on a stalled mount would never end."""
    try:
        with closing(Caller()) as call:
            call(path.exists)
    except TimeoutError:
        return False
    return True
