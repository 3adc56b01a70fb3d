"""The output type, which the worker and the client share."""

from pydantic import BaseModel, Field


class Capital(BaseModel):
    # The limits become part of the server's grammar, so a small model cannot ramble past its token limit.
    country: str = Field(min_length=1, max_length=30)
    city: str = Field(min_length=1, max_length=30)
