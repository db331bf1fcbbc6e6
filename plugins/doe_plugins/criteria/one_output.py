"""What the criteria that pursue a goal in one output have in common."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from doe_engine.errors import DoeError, unknown
from doe_engine.plugin import CriterionPlugin


class OneOutputCriterion(CriterionPlugin):
    """A criterion that serves one output. The others are still learnt from the runs that it chooses."""

    takes_fields: ClassVar[bool] = False
    output: str | None = None
    """The output to serve. It may be left out where only one is learnt."""

    def outputs(self, names: Sequence[str]) -> Sequence[str]:
        if self.output is None and len(names) > 1:
            raise DoeError(
                f"The criterion {self.name!r} serves one output. "
                f"Name it with the option `output`. Choose from: {', '.join(names)}."
            )
        if self.output is not None and self.output not in names:
            raise DoeError(f"{unknown('learnt output', self.output, names)} A formula must be in the goal.")
        return [self.output or names[0]]
