"""Faults that an experiment asks for."""

from pydantic import BaseModel


class Fault(BaseModel):
    kind: str
