"""Readings, events and each asset's retained status, published to an MQTT broker."""

import json
import logging
import time
from collections.abc import Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Literal

from pydantic import field_validator

from streamsfa.service.sinks import Kind, Message, Refusal, Sink
from streamsfa.service.sinks.mqtt import home_assistant
from streamsfa.service.sinks.mqtt.publisher import CONNECT_SECONDS, Publication, Publisher
from streamsfa.service.sinks.settings import TEST_TEXT, SinkTable, asset_link
from streamsfa_connectors.mqtt.broker import Broker, BrokerSettings
from streamsfa_connectors.mqtt.topics import as_level

log = logging.getLogger(__name__)

ECHO_POLL_SECONDS = 0.02
LEVELS: dict[Kind, str] = {"reading": "readings", "event": "events", "status": "status"}


class MqttSinkSettings(BrokerSettings, SinkTable):
    """A `[[sink]]` table of type "mqtt"."""

    type: Literal["mqtt"] = "mqtt"
    prefix: str = "streamsfa"
    readings: bool = True
    home_assistant: bool = False
    discovery_prefix: str = "homeassistant"

    @field_validator("prefix", "discovery_prefix")
    @classmethod
    def _check_prefix(cls, prefix: str) -> str:
        prefix = prefix.rstrip("/")
        if not prefix or prefix[0] == "$" or set(prefix) & set("+#{}") or not prefix.isprintable():
            raise ValueError("must be the start of a topic, with no wildcard or placeholder")
        return prefix

    @property
    def address(self) -> str:
        return self.url

    @property
    def presence_topic(self) -> str:
        return f"{self.prefix}/daemon"

    @property
    def filters(self) -> list[str]:
        """Every topic that is published on, so that no source reads it."""
        filters = [self.presence_topic, *(f"{self.prefix}/+/{level}" for level in LEVELS.values())]
        return [*filters, home_assistant.topic_filter(self.discovery_prefix)]

    def topic(self, asset: str, kind: Kind) -> str:
        return f"{self.prefix}/{as_level(asset)}/{LEVELS[kind]}"


class MqttSink(Sink):
    """A message counts as delivered once the broker has acknowledged it."""

    def __init__(
        self, settings: MqttSinkSettings, base: Path, client_id: str, public_url: str | None = None
    ) -> None:
        self.name = settings.url
        self.kinds = tuple(kind for kind in LEVELS if settings.readings or kind != "reading")
        self._settings, self._public_url = settings, public_url
        self._broker = Broker(settings, base, client_id, persistent=False)
        self._publisher = Publisher(self._broker, settings.presence_topic)
        self._statuses: dict[str, bytes] = {}  # by asset, as the broker has accepted them

    def keep_alive(self) -> None:
        self._publisher.poll()
        if not self._publisher.connected:
            self._publisher.connect()
            # A broker with no persistence forgets what it retained.
            again = (self._described(*status) for status in self._statuses.items())
            self._publisher.publish([*chain.from_iterable(again)])
        doubt = self._publisher.doubt()
        if doubt and not self.doubt:
            log.warning("%s: %s", self.name, doubt)
        self.doubt = doubt

    def send(self, messages: Sequence[Message]) -> list[Refusal | None]:
        groups = [self._publications(message) for message in messages]
        replies = self._publisher.publish([*chain.from_iterable(groups)])
        answers: list[Refusal | None] = []
        end = 0
        for (kind, asset, body), group in zip(messages, groups, strict=True):
            start, end = end, end + len(group)
            if end > len(replies):
                break
            answers.append(next(filter(None, replies[start:end]), None))
            if kind == "status" and not answers[-1]:
                self._statuses[asset] = body
        if not answers:
            raise ConnectionError("the connection was lost")
        return answers

    def send_test(self) -> bool:
        """Publish an event, and leave the presence topic to the daemon that may be running."""
        body = json.dumps({"asset": "test", "kind": "test", "message": TEST_TEXT}).encode()
        with closing(Publisher(self._broker, None)) as publisher:
            publisher.connect()
            test = Publication(self._settings.topic("test", "event"), body)
            answers = publisher.publish([test], CONNECT_SECONDS)
            while answers == [None] and publisher.echoes.awaited:
                time.sleep(ECHO_POLL_SECONDS)
                if doubt := publisher.doubt():
                    raise ConnectionError(doubt)
        if answers != [None]:
            raise ConnectionError(answers[0].reason if answers and answers[0] else "gave no answer")
        return True

    def close(self) -> None:
        self._publisher.close()

    def _publications(self, message: Message) -> list[Publication]:
        kind, asset, body = message
        if kind == "status" and asset not in self._statuses:
            return self._described(asset, body)
        own = Publication(self._settings.topic(asset, kind), body, retain=kind == "status")
        if kind == "event" and json.loads(body).get("kind") == "removed":
            self._statuses.pop(asset, None)
            # An empty payload clears what is retained.
            return [own, *(it._replace(payload=b"") for it in self._described(asset, b""))]
        return [own]

    def _described(self, asset: str, status: bytes) -> list[Publication]:
        """Return all that is retained for an asset."""
        payloads = self._discovery(asset) | {self._settings.topic(asset, "status"): status}
        return [Publication(topic, payload, retain=True) for topic, payload in payloads.items()]

    def _discovery(self, asset: str) -> dict[str, bytes]:
        settings = self._settings
        if not settings.home_assistant:
            return {}
        topics = settings.topic(asset, "status"), settings.presence_topic
        link = asset_link(self._public_url, asset)
        return home_assistant.discovery(settings.discovery_prefix, asset, *topics, link)
