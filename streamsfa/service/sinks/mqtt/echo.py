"""Whether a broker passes messages on. In MQTT 3.1.1 it acknowledges those that it discards too."""

import math
import time
from typing import Any

from paho.mqtt.client import Client, MQTTMessage

ECHO_SECONDS = 5.0  # for a message to come back
AGAIN_SECONDS = 60.0  # between two checks of a topic
REFUSED_SECONDS = 600.0  # with no checks, after a subscription has cost the connection


class Echoes:
    """Subscribes to a topic just before a message goes out on it, until that has come back."""

    def __init__(self) -> None:
        self._checked: dict[str, float] = {}  # when, by topic
        self._awaited: dict[str, float] = {}  # since when, oldest first
        self._unanswered = False  # the broker has answered none of this connection's subscriptions
        self._refused_at = -math.inf  # when a connection last ended so

    def listen(self, client: Client) -> None:
        """Go on with a new connection. A broker may hang up just after it discards a message."""
        client.on_message, client.on_subscribe = self._on_message, self._on_subscribe
        if self._unanswered:
            self._refused_at = time.monotonic()
        self._checked, self._unanswered = {}, False

    def expect(self, client: Client, topic: str) -> None:
        now = time.monotonic()
        if now - self._checked.get(topic, -math.inf) >= AGAIN_SECONDS and not self._refused:
            self._unanswered |= not self._checked
            self._checked[topic] = now
            self._awaited.setdefault(topic, now)
            client.subscribe(topic)

    @property
    def _refused(self) -> bool:
        return time.monotonic() < self._refused_at + REFUSED_SECONDS

    @property
    def awaited(self) -> bool:
        return bool(self._awaited)

    def doubt(self) -> str:
        """Say what the broker may be discarding, if anything."""
        topic, since = next(iter(self._awaited.items()), ("", None))
        if self._refused:
            what = "it hangs up on a subscription, so nothing shows that messages arrive"
        elif since is not None and time.monotonic() - since > ECHO_SECONDS:
            what = f"it took {topic} but did not pass it on"
        else:
            return ""
        return (
            f"{what}; in MQTT 3.1.1 a broker may discard in silence: let this user write and read"
        )

    def _on_subscribe(self, *_: Any) -> None:
        self._unanswered = False

    def _on_message(self, client: Client, _: None, message: MQTTMessage) -> None:
        if not message.retain and (since := self._awaited.pop(message.topic, None)) is not None:
            client.unsubscribe(message.topic)
            if time.monotonic() - since > ECHO_SECONDS:  # its rules were mended, so check afresh
                self._checked, self._awaited = {}, {}
