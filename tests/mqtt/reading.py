"""An MQTT source on its own, with no daemon around it."""

from streamsfa.service.store.span import by_asset
from streamsfa_connectors.mqtt.settings import MqttSettings
from streamsfa_connectors.mqtt.source import MqttSource
from tests.mqtt.broker import wait_for


class Reader:
    """Drives a source as the daemon does, and keeps what it delivers."""

    def __init__(self, url, base, positions=(), avoid=(), **settings):
        settings = MqttSettings(url=url, **{"topics": ["plant/{asset}/data"], **settings})
        self.source = MqttSource(settings, base, "test", avoid)
        self.positions, self.records, self.rejects = dict(positions), [], []
        self.notices, self.ignored = [], {}
        self.source.start(self.positions)

    @property
    def values(self):
        return [value for batch in self.records for value in batch.values[:, 0].tolist()]

    def until(self, condition, confirm=True):
        def step():
            while delivery := self.source.poll():
                self.records += delivery.records
                for batch in delivery.interleaved:
                    self.records += by_asset([batch])
                self.rejects += delivery.rejects
                self.notices += delivery.notices
                self.ignored |= delivery.ignored
                self.positions = {
                    k: v for k, v in (self.positions | delivery.positions).items() if v
                }
                if confirm:
                    self.source.confirm()
            return condition()

        wait_for(step)
        return self

    def ready(self):
        return self.until(lambda: self.source.health.ok)

    def read_to(self, last, confirm=True):
        return self.until(lambda: last in self.values, confirm).values

    def told(self, words):
        self.until(lambda: words in self.source.health.detail)
        return not self.source.health.ok
