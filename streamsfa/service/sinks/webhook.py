"""Events, posted to a URL so that an alarm reaches a person."""

import html
import json
from collections.abc import Sequence
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from typing import Any, Literal, Self
from urllib.error import HTTPError, URLError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from pydantic import BaseModel, ConfigDict, SecretStr, model_validator

from streamsfa.service.sinks import Kind, Message
from streamsfa_connectors.credentials import read_secret

TIMEOUT_SECONDS = 10.0
# These blame the one event. Any other failure can pass or be mended, so the event is kept.
HOPELESS = (HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, 422)


class WebhookSettings(BaseModel):
    """A `[[sink]]` table of type "webhook". A URL is often a secret, and is treated as one."""

    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    type: Literal["webhook"] = "webhook"
    url: SecretStr | None = None
    url_env: str | None = None
    url_file: Path | None = None
    token_env: str | None = None
    token_file: Path | None = None

    @model_validator(mode="after")
    def _check_url(self) -> Self:
        if [self.url, self.url_env, self.url_file].count(None) != 2:
            raise ValueError("set one of url, url_env and url_file")
        return self


class WebhookSink:
    """A `Sink` that posts each event as JSON, with a `text` field that chat services show."""

    kinds: tuple[Kind, ...] = ("event",)

    def __init__(self, settings: WebhookSettings, base: Path) -> None:
        url = settings.url and settings.url.get_secret_value()
        self._url = (
            url or read_secret("url", settings.url_env, settings.url_file, base) or ""
        ).strip()
        self.name = _origin(self._url)
        self._headers = {"Content-Type": "application/json", "User-Agent": "streamsfa"}
        if token := read_secret("token", settings.token_env, settings.token_file, base):
            if not _is_one_word(token):
                raise ValueError("the webhook's token must be one word of ASCII")
            self._headers["Authorization"] = f"Bearer {token}"

    def start(self) -> None:
        """Do nothing, since each event has a connection of its own."""

    def send(self, messages: Sequence[Message]) -> int:
        event = json.loads(messages[0].body)
        # Chat services take <...> for a link or a mention.
        event["text"] = html.escape(f"{messages[0].asset}: {event['message']}", quote=False)
        request = Request(self._url, json.dumps(event).encode(), self._headers)
        # No error is chained or quoted at length, since it may hold the URL.
        try:
            build_opener(_NoRedirects).open(request, timeout=TIMEOUT_SECONDS).close()
        except HTTPError as error:
            error.close()
            failure = ValueError if error.code in HOPELESS else ConnectionError
            raise failure(f"answered HTTP {error.code}") from None
        except URLError as error:
            raise ConnectionError(f"cannot connect: {error.reason}") from None
        except HTTPException as error:
            raise ConnectionError(f"gave no HTTP answer ({type(error).__name__})") from None
        return 1

    def close(self) -> None:
        """Do nothing, since no connection is kept."""


class _NoRedirects(HTTPRedirectHandler):
    """Following one would turn the POST into an empty GET, and hand the token to another host."""

    def redirect_request(self, *response: Any, **more: Any) -> None:
        return None


def _is_one_word(text: str) -> bool:
    return all("!" <= character <= "~" for character in text)


def _origin(url: str) -> str:
    """Check a URL, and return the part of it that is safe to show."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.port != 0 and _is_one_word(url)
        usable = usable and bool((parts.hostname or "").encode("idna"))
    except ValueError:
        usable = False
    if not usable:
        raise ValueError("the webhook's url must look like https://host/path, percent-encoded")
    if "@" in parts.netloc:
        raise ValueError("the webhook's url must not hold a user name: set token_env or token_file")
    return f"{parts.scheme}://{parts.netloc}"
