"""The answers to goals: what they are, how well they are known, and where the doubt lies."""

from doe_engine.design.goals.answer import Answer
from doe_engine.design.goals.event import Event
from doe_engine.design.goals.match import Match
from doe_engine.design.goals.optimum import Optimum

__all__ = ["ANSWERS", "Answer", "Event", "Match", "Optimum"]

ANSWERS: dict[str, type[Answer]] = {"optimum": Optimum, "probability": Event, "match": Match}
"""By the kind of goal."""
