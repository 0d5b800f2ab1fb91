"""A connection to a broker that publishes within the broker's limits, and tells what it refused."""

import logging
import math
import select
import time
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from paho.mqtt.client import Client, MQTTv311
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from streamsfa.service.sinks import Refusal
from streamsfa.service.sinks.mqtt.echo import Echoes
from streamsfa_connectors.mqtt.broker import WINDOW, Broker, Limits, hurry_tcp_acks

log = logging.getLogger(__name__)

CONNECT_SECONDS = 10.0  # for the broker to accept a connection
GOODBYE_SECONDS = 2.0  # for it to take the last message
# A refused topic is left alone for a while, since each try can cost the connection.
FIRST_BAN_SECONDS = 1.0
LAST_BAN_SECONDS = 300.0
HEADER_BYTES = 10  # the most that a PUBLISH packet adds to its topic and payload


class Publication(NamedTuple):
    topic: str
    payload: bytes
    retain: bool = False


class _UnlimitedClient(Client):
    """Sends each message at once. paho's own window is fixed before the broker has stated its."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.max_inflight_messages = 0


class _Ban(NamedTuple):
    refusal: Refusal
    seconds: float
    until: float


class Publisher:
    """It has no thread, so call `poll` now and then.

    Its presence topic reads "online" while it is connected, and "offline" however that ends.
    """

    def __init__(self, broker: Broker, presence_topic: str | None) -> None:
        self._broker, self._presence_topic = broker, presence_topic
        self.echoes = Echoes()
        self._client: Client | None = None
        self._verdict: ReasonCode | None = None  # the broker's, on the connection
        self._limits = Limits()
        self._answers: dict[int, ReasonCode] = {}  # by message id
        self._bans: dict[str, _Ban] = {}  # by topic
        self._suspect: str | None = None  # the first topic with no answer when a connection ended

    @property
    def connected(self) -> bool:
        return bool(self._client and self._client.is_connected() and self._client.socket())

    def connect(self) -> None:
        """Connect, or raise an OSError that says why not."""
        v5 = self._broker.v5
        client = self._dial(v5)
        if not self.connected and self._broker.may_fall_back(client, self._verdict):
            self._dial(v5=False)
        # A broker that lacks these may say so only by refusing a last will that uses them.
        if self._verdict in ("QoS not supported", "Retain not supported"):
            self._dial(v5, qos=0)
        if self._verdict == "Retain not supported":
            self._dial(v5, qos=0, retain=False)
        if not self.connected:
            raise ConnectionError(
                "closed the connection: check the port, TLS and the client certificate"
                if self._verdict is None
                else f"refused the connection: {self._verdict}"
            )
        assert self._client
        if self._client.protocol != MQTTv311:
            self.echoes = Echoes()
        self.echoes.listen(self._client)
        self._show_presence(b"online", CONNECT_SECONDS)

    def poll(self, seconds: float = 0.0) -> None:
        """Read the broker's answers, and keep the connection alive."""
        if not (self._client and (connection := self._client.socket())):
            return
        hurry_tcp_acks(self._client)
        try:
            self._client.loop(seconds)
        except Exception:  # paho cannot read on after a packet that it does not understand
            self._client = None
            connection.close()

    def doubt(self) -> str:
        """Say what the broker may be discarding, once all that it has sent is read."""
        while self._client and (connection := self._client.socket()) and self.echoes.awaited:
            if not select.select([connection], [], [], 0)[0]:
                break
            self.poll()
        return self.echoes.doubt()

    def publish(
        self, publications: Sequence[Publication], patience: float = math.inf
    ) -> list[Refusal | None]:
        """Return the broker's answer to each, in order. They are fewer if the connection ends.

        A broker that hangs is given up by the keep-alive. Until then nothing is published twice.
        """
        deadline = time.monotonic() + patience
        answers: list[Refusal | None] = []
        pending: deque[int | Refusal] = deque()  # message ids, and what was not worth sending
        while len(answers) < len(publications):
            topic, following = publications[len(answers)].topic, len(answers) + len(pending)
            # Some brokers refuse a topic by hanging up. Sent alone, that differs from an outage.
            window = 1 if self._suspect else min(WINDOW, self._limits.in_flight)
            first = pending[0] if pending else None
            if isinstance(first, Refusal):
                answers.append(first)
                pending.popleft()
            elif first is not None and first in self._answers:
                reason = self._answers.pop(first)
                answers.append(self._heed(topic, str(reason) if reason.is_failure else None))
                pending.popleft()
            elif not self.connected:
                if pending and topic == self._suspect:
                    answers.append(self._heed(topic, "it hung up"))
                elif pending:
                    self._suspect = topic
                break
            elif following < len(publications) and len(pending) < window:
                pending.append(self._start(publications[following]))
            elif time.monotonic() < deadline:
                self.poll(1.0)
            else:
                break
        return answers

    def close(self) -> None:
        if self._client and self.connected:
            self._show_presence(b"offline", GOODBYE_SECONDS)  # since this cancels the last will:
            self._client.disconnect()

    def _show_presence(self, word: bytes, patience: float) -> None:
        if self._presence_topic:
            presence = Publication(self._presence_topic, word, retain=True)
            for refusal in filter(None, self.publish([presence], patience)):
                log.warning("%s: %s", self._broker.url, refusal.reason)

    def _start(self, publication: Publication) -> int | Refusal:
        """Send a publication, and return the id under which its answer will come."""
        assert self._client
        (topic, payload, retain), limits = publication, self._limits
        if (ban := self._bans.get(topic)) and time.monotonic() < ban.until:
            return ban.refusal
        if len(topic.encode()) + len(payload) + HEADER_BYTES > limits.packet_bytes:
            return Refusal(f"takes at most {limits.packet_bytes:,} bytes, too few for {topic}")
        if self._client.protocol == MQTTv311:
            self.echoes.expect(self._client, topic)
        return self._client.publish(
            topic, payload, min(limits.qos, 1), retain and limits.retain
        ).mid

    def _heed(self, topic: str, objection: str | None) -> Refusal | None:
        """Take note of the broker's answer on a topic, and return it."""
        if topic == self._suspect:
            self._suspect = None
        if objection is None:
            self._bans.pop(topic, None)
            return None
        now, ban = time.monotonic(), self._bans.get(topic)
        if not ban or now >= ban.until:
            seconds = min(2 * ban.seconds, LAST_BAN_SECONDS) if ban else FIRST_BAN_SECONDS
            ban = _Ban(Refusal(f"refused {topic}: {objection}"), seconds, now + seconds)
            self._bans[topic] = ban
        return ban.refusal

    def _dial(self, v5: bool, qos: int = 1, retain: bool = True) -> Client:
        client = self._client = self._broker.client(_UnlimitedClient, v5)
        if self._presence_topic:
            client.will_set(self._presence_topic, "offline", qos, retain)
        client.on_connect, client.on_publish = self._on_connect, self._on_publish
        self._verdict, self._answers = None, {}
        try:
            client.reconnect()
        except OSError as error:
            raise ConnectionError(f"cannot connect: {error}") from error
        deadline = time.monotonic() + CONNECT_SECONDS
        while (
            self._verdict is None
            and self._client
            and client.socket()
            and time.monotonic() < deadline
        ):
            self.poll(1.0)
        if self._client and not self.connected:
            client.disconnect()
        return client

    def _on_connect(
        self, client: Client, _: None, flags: Any, reason: ReasonCode, stated: Properties | None
    ) -> None:
        self._verdict, self._limits = reason, Limits.of(stated)

    def _on_publish(self, client: Client, _: None, mid: int, reason: ReasonCode, more: Any) -> None:
        self._answers[mid] = reason
