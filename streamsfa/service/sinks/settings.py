"""The `[[sink]]` tables of a config, but for MQTT's, which needs its client library."""

from pathlib import Path
from typing import Literal, Self
from urllib.parse import urlencode

from pydantic import BaseModel, ConfigDict, Field, SecretStr, model_validator

from streamsfa.fleet.output import EventKind
from streamsfa_connectors.credentials import read_secret

TEST_TEXT = "streamsfa can send here, and alarms will arrive the same way"
OUTBOX_MB = 256  # of readings for a failing sink: three weeks of 20 assets at one a minute


class SinkTable(BaseModel):
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    name: str | None = Field(None, min_length=1, max_length=100)
    outbox_mb: float = Field(OUTBOX_MB, gt=0, allow_inf_nan=False)

    @property
    def outbox_bytes(self) -> int:
        return int(self.outbox_mb * 1e6)


class JsonlSettings(SinkTable):
    type: Literal["jsonl"] = "jsonl"
    path: str = Field("-", min_length=1)  # "-" is standard output
    max_mb: float = Field(1000, gt=0)  # over two million readings
    keep: int = Field(3, ge=1, le=1000)  # rotated files

    @property
    def address(self) -> str:
        return self.path

    def place(self, base: Path) -> Path | None:
        """Return where the lines go, or None for standard output."""
        return None if self.path == "-" else base / Path(self.path).expanduser()

    def files(self, path: Path) -> list[Path]:
        """Return the file and its rotated forms, newest first."""
        return [path, *(path.with_name(f"{path.name}.{age + 1}") for age in range(self.keep))]


class SecretUrlTable(SinkTable):
    """The table of a sink whose URL may be all that it takes to post there."""

    url: SecretStr | None = None
    url_env: str | None = None
    url_file: Path | None = None

    @model_validator(mode="after")
    def _has_one_url(self) -> Self:
        if [self.url, self.url_env, self.url_file].count(None) != 2:
            raise ValueError("set one of url, url_env and url_file")
        return self

    @property
    def address(self) -> str:
        """The URL, or where it is kept. Never show it."""
        return self.url.get_secret_value() if self.url else f"{self.url_env} {self.url_file}"

    def read_url(self, base: Path) -> str:
        url = self.url and self.url.get_secret_value()
        return (url or read_secret("url", self.url_env, self.url_file, base) or "").strip()


class WebhookSettings(SecretUrlTable):
    type: Literal["webhook"] = "webhook"
    token_env: str | None = None
    token_file: Path | None = None


class NotifySettings(SecretUrlTable):
    type: Literal["notify"] = "notify"
    events: tuple[EventKind, ...] | None = None  # None is those that need a person
    severity: Literal["warning", "critical"] = "warning"  # the least that is sent
    gather_seconds: float = Field(3, ge=0, le=3600)


def asset_link(public_url: str | None, asset: str | None) -> str | None:
    """Return the address of an asset's page, or of the fleet's, if the dashboard has one."""
    if not public_url:
        return None
    return public_url.rstrip("/") + ("/#" + urlencode({"asset": asset}) if asset else "/")
