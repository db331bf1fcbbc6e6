"""Checking declarations with pydantic, with errors in the user's terms."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
    WrapValidator,
)

from doe_engine.errors import Keys, SpecError, unknown

M = TypeVar("M", bound=BaseModel)


def _refuse_flag(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"Give a number, not {value!r}.")
    return value


def _keep_whole(value: object, as_float: Callable[[object], float]) -> object:
    number = as_float(value)
    return value if isinstance(value, int) else number


Number = Annotated[float, BeforeValidator(_refuse_flag), Field(allow_inf_nan=False)]
Numeral = Annotated[Number, WrapValidator(_keep_whole), PlainSerializer(lambda value: value)]
"""A number that stays an integer where it was written as one."""
Whole = Annotated[int, BeforeValidator(_refuse_flag)]
Texts = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]
AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


class Declared(BaseModel):
    """A part of a declaration: immutable, and with no key left unread."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


def plain(value: Any) -> Any:
    """Turn numpy values, tuples and other mappings into what JSON gives back."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    return value


def validate(model: type[M], data: object, keys: Keys) -> M:
    """Check the data found at `keys`, and raise a `SpecError` for the first mistake."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        # A misspelt key is also reported as a missing one; the misspelling says more.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    place = fault["loc"]
    known = [field.alias or name for name, field in model.model_fields.items()]
    if fault["type"] == "extra_forbidden":
        problem = unknown("key", place[0], known) if len(place) == 1 else "This key is unknown. Remove it."
    elif fault["type"] == "missing":
        place, problem = place[:-1], f"The key {place[-1]!r} is missing. Add it."
    elif fault["type"] == "value_error":
        problem = str(fault["ctx"]["error"])
    elif fault["type"] == "model_type" and not place:
        problem = f"Give a mapping with keys among {', '.join(known)}, not {fault['input']!r:.80}."
    else:
        wanted = re.sub(r"^\w+ should|(, (unable|got|not)| after validation).*", "", fault["msg"])
        problem = f"It should{wanted.replace('tuple', 'list')}, not {fault['input']!r:.80}."
    raise SpecError((*keys, *place), problem)
