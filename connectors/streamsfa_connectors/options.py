"""What a user may say about an input, where its content does not settle it."""

import codecs
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from streamsfa_connectors.times.dates import DateOrder
from streamsfa_connectors.times.values import check_time_format, zone

Column = str | int  # a name, or a position counted from 1; "3" is a position unless it is a name


class _TimeOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    time_format: str | None = None  # a strptime pattern, or the unit of a number
    timezone: str | None = None  # of times that state none; UTC otherwise
    date_order: DateOrder | None = None

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        zone(name)
        return name

    @field_validator("time_format")
    @classmethod
    def _known_format(cls, format: str | None) -> str | None:
        return format and check_time_format(format)


class MessageOptions(_TimeOptions):
    """How to read messages. `Decoder` takes each of these, and describes it."""

    time: str | Literal[False] | None = None
    asset_field: str | None = None
    channel_field: str | None = None
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    continuous: bool = False
    good_code: int | None = None


class TableOptions(_TimeOptions):
    """How to read a file. Whatever is left unset is inferred from it."""

    time: Column | Literal[False] | None = None  # False: the rows have none
    asset_column: Column | None = None
    channel_column: Column | None = None  # names each row's sensor, in long format
    exclude: tuple[Column, ...] = ()
    include: tuple[Column, ...] = ()  # if any are given, the only channels
    header: int | None = Field(default=None, ge=0)  # the line of names, from 1; 0 for none
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            "\n".encode(name or "utf-8")
        except LookupError:
            raise ValueError(f"unknown encoding {name!r}: use a name such as cp1250") from None
        return name and codecs.lookup(name).name

    def alone(self) -> "TableOptions":
        """Return these options without those that a subclass adds."""
        return TableOptions(**{name: getattr(self, name) for name in TableOptions.model_fields})
