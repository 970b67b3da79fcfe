"""Messages as msgpack maps, validated on the way in."""

from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Any, Generic, TypeVar

import msgpack
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from colme.protocol import limits
from colme.protocol.errors import ProtocolError

PROTOCOL_VERSION = 2

Index = Annotated[int, Field(ge=0, lt=2**32)]
Tally = Annotated[int, Field(ge=0, lt=2**63)]
RoundNumber = Annotated[int, Field(ge=0, le=limits.MAX_ROUNDS)]
Name = Annotated[str, Field(min_length=1, max_length=limits.MAX_NAME_CHARS, pattern=r"^\P{Cc}*$")]
Text = Annotated[str, Field(max_length=2000)]

T = TypeVar("T")


class Message(BaseModel):
    """Unknown keys are ignored, since stored messages may hold keys that are gone."""

    model_config = ConfigDict(strict=True, allow_inf_nan=False, defer_build=True)


def _fields_of(value: object) -> dict[str, Any]:
    if isinstance(value, Message):
        return value.__dict__
    raise TypeError(f"cannot put a {type(value).__name__} in a message")


def encode(message: Message) -> bytes:
    packed: bytes = msgpack.packb(message.__dict__, default=_fields_of)
    return packed


class Decoder(Generic[T]):
    """Reads one message class, or a union of them."""

    def __init__(self, expected: Any) -> None:
        self._expected = expected

    @cached_property
    def _validate(self) -> Callable[[Any], Any]:
        """Built on first use, since no process reads every kind of message."""
        return TypeAdapter(self._expected).validator.validate_python

    def __call__(self, data: bytes) -> T:
        try:
            message: T = self._validate(msgpack.unpackb(data))
        except ValidationError as error:
            problem = error.errors(include_input=False, include_url=False)[0]
            place = ".".join(map(str, problem["loc"])) or "message"
            raise ProtocolError(ascii(f"{place}: {problem['msg']}"[:200])[1:-1]) from None
        except (ValueError, TypeError, msgpack.UnpackException) as error:
            raise ProtocolError(f"not a msgpack message: {error!r:.100}") from None
        return message
