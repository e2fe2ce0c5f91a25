"""The base of all that is stored as JSON."""

from typing import Self

from pydantic import BaseModel, ConfigDict


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="strings", defer_build=True)

    def changed(self, **fields: object) -> Self:
        return self.model_copy(update=fields)
