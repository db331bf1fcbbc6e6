"""What every analysis starts from."""

from __future__ import annotations

from doe_engine.loop.campaign import Campaign
from doe_engine.loop.model import Model

Study = Campaign | Model
"""A campaign, or a model that was taken from one."""


def model_of(study: Study) -> Model:
    return study.model if isinstance(study, Campaign) else study
