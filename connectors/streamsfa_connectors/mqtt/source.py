"""Readings from an MQTT broker, each acknowledged only once it is durable."""

import json
import logging
import time
from collections.abc import Collection, Mapping
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from streamsfa_connectors.mqtt.broker import Broker
from streamsfa_connectors.mqtt.buffered import DUP, RETAIN, Received
from streamsfa_connectors.mqtt.routes import Route, Routes
from streamsfa_connectors.mqtt.settings import MqttSettings
from streamsfa_connectors.mqtt.subscriber import Subscriber
from streamsfa_connectors.mqtt.topics import TopicPattern
from streamsfa_connectors.payloads.decoder import Decoder
from streamsfa_connectors.records import Delivery, Health

if TYPE_CHECKING:
    from streamsfa_connectors.mqtt.sparkplug.host import Host

log = logging.getLogger(__name__)

MAX_TOPICS = 20_000  # whose routes are remembered: 8 each for 2,500 assets
MAX_TOPIC_BYTES = 1_024  # far past real topics, which keeps the remembered ones small
QUIET_SECONDS = 60.0  # before a pattern that has never delivered is taken for a mistake


class MqttSource:
    """A `Source` that never waits on the network.

    Parameters
    ----------
    settings
        The broker, the topics, and how to read their payloads.
    base
        The folder that relative paths start from.
    client_id
        Names the session at the broker, unless the settings do. It must outlast restarts.
    avoid
        Topic filters that are never read, since the daemon itself publishes there.
    """

    def __init__(
        self, settings: MqttSettings, base: Path, client_id: str, avoid: Collection[str] = ()
    ) -> None:
        self.health = Health(ok=False, detail=f"connecting to {settings.url}")
        self._settings = settings
        self._routes = Routes(settings, avoid)
        self._route = lru_cache(MAX_TOPICS)(self._find_route)
        self._decoder = Decoder.from_options(settings)
        broker = Broker(settings, base, client_id, settings.persistent)
        self._subscriber = Subscriber(broker, self._routes.filters)
        self._host: Host | None = None
        self._positions: Mapping[str, str] = {}
        self._stored: dict[str, frozenset[str]] = {}
        self._ready_at: float | None = None
        self._unconfirmed = self._has_heard = False

    def start(self, positions: Mapping[str, str]) -> None:
        self._positions = dict(positions)
        self._decoder.restore(positions)
        subscribed = frozenset(json.loads(positions.get("subscriptions", "[]")))
        # Format 1 did not note which filters had delivered, so they are taken to have.
        heard = frozenset(json.loads(positions["heard"])) if "heard" in positions else subscribed
        self._routes.unheard -= heard
        self._stored = {"subscriptions": subscribed, "heard": heard}
        self._subscriber.start(subscribed)

    def poll(self) -> Delivery:
        subscriber = self._subscriber
        for messages, backlog in subscriber.poll():
            self._decode(messages, backlog)
        delivery = self._decoder.take(interleave=True)
        delivery.notices, subscriber.notices = subscriber.notices, []
        if self._host:
            for command in self._host.complete(delivery):
                subscriber.publish(*command)
        heard = frozenset(self._routes.wanted - self._routes.unheard)
        if (filters := {"subscriptions": subscriber.subscribed, "heard": heard}) != self._stored:
            self._stored = filters
            delivery.positions |= {key: json.dumps(sorted(each)) for key, each in filters.items()}
        self._check_health()
        self._unconfirmed |= bool(delivery)
        if not self._unconfirmed:
            subscriber.acknowledge()  # messages that gave nothing must not fill the window
        return delivery

    def confirm(self) -> None:
        self._unconfirmed = False
        self._subscriber.acknowledge()

    def fileno(self) -> int | None:
        return self._subscriber.fileno()

    def close(self) -> None:
        self._subscriber.close()

    def _decode(self, messages: list[Received], backlog: bool) -> None:
        add, arrival = self._decoder.add, time.time()
        for raw_topic, payload, flags in messages:
            if len(raw_topic) > MAX_TOPIC_BYTES:
                reason = f"the topic is over {MAX_TOPIC_BYTES:,} bytes long"
                self._decoder.reject(raw_topic[:40].decode(errors="replace") + "…", reason, payload)
                continue
            topic, asset, channel, address = self._route(raw_topic)
            marks = flags & (DUP | RETAIN)
            is_copy = address is not None and address.kind == "CERTIFICATE"
            # A broker sends retained messages anew on every subscribe. Only the first time is news.
            if marks == RETAIN and not is_copy and self._was_subscribed(topic):
                continue
            if address and not payload.lstrip().startswith((b"{", b"[")):  # some gateways send JSON
                self._sparkplug().add(topic, address, payload, arrival, backlog or marks > 0)
            elif asset:
                add(payload, topic, asset, channel, arrival, backlog or marks > 0)

    def _find_route(self, topic: bytes) -> Route:
        route = self._routes.find(topic.decode(errors="replace"))
        self._has_heard |= bool(route.asset or (route.sparkplug and route.sparkplug.asset))
        return route

    def _was_subscribed(self, topic: str) -> bool:
        return any(TopicPattern(old).match(topic) for old in self._subscriber.inherited)

    def _sparkplug(self) -> "Host":
        if self._host is None:  # imported late, so that other daemons do not hold protobuf
            from streamsfa_connectors.mqtt.sparkplug.host import Host

            self._host = Host(self._decoder, self._settings, self._positions)
        return self._host

    def _check_health(self) -> None:
        subscriber, health, now = self._subscriber, self.health, time.monotonic()
        problem, health.reconnects = subscriber.problem, max(0, subscriber.connections - 1)
        if not subscriber.ready:
            self._ready_at = None
            if not problem:
                return
        elif self._ready_at is None:
            self._ready_at = now
        elif not problem and self._routes.unheard and now - self._ready_at > QUIET_SECONDS:
            problem = (
                f"no message has ever come on {', '.join(sorted(self._routes.unheard))}: check the "
                "topic, and that the broker's access rules let this user read it"
            )
        problem = problem or (self._host.problem if self._host else "")
        waiting = not problem and not self._has_heard
        state = f"subscribed to {', '.join(self._routes.filters)}"
        detail = f"{self._settings.url}: {problem or state}" + "; no message yet" * waiting
        if detail != health.detail:
            log.log(logging.WARNING if problem else logging.INFO, "%s", detail)
        health.ok, health.waiting, health.detail = not problem, waiting, detail
