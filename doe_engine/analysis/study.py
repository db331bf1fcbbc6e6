"""What every analysis starts from."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

from doe_engine.errors import DoeError
from doe_engine.loop.campaign import Campaign
from doe_engine.loop.model import Model
from doe_engine.spec.goals import Goal
from doe_engine.spec.validation import plain, validate

G = TypeVar("G", bound=Goal)
Study = Campaign | Model
"""A campaign, or a model that was taken from one."""


def model_of(study: Study) -> Model:
    return study.model if isinstance(study, Campaign) else study


def goal_of(model: Model, kind: type[G], question: Mapping[str, Any]) -> G:
    """The goal that these keys declare, or if there are none, the campaign's own."""
    if question:
        return validate(kind, plain(question), ("goal",)).checked(model.settings)
    if not isinstance(model.settings.goal, kind):
        keys = " or ".join(f"`{key}`" for key in list(kind.model_fields)[:2])
        raise DoeError(f"The campaign's goal has no {keys}. Declare that goal, or give it to this function.")
    return model.settings.goal
