"""The one set of names that inputs, outputs, axes and all that goes with them share."""

from __future__ import annotations

from collections.abc import Mapping

from doe_engine.errors import SpecError
from doe_engine.spec import limits
from doe_engine.spec.inputs import Input, options_of
from doe_engine.spec.labelled import original_name
from doe_engine.spec.outputs import Output, derivative_name, noise_name

RUN_COLUMNS = tuple(
    f"run_{word}" for word in ("id", "source", "status", "cost", "seconds", "reason", "origin")
)


def derivative_names(inputs: Mapping[str, Input], outputs: Mapping[str, Output]) -> dict[str, dict[str, str]]:
    numeric = [name for name, kind in inputs.items() if not options_of(kind)]
    return {
        name: {by: derivative_name(name, by) for by in numeric}
        for name, output in outputs.items()
        if output.gradient
    }


def check_names(inputs: Mapping[str, Input], outputs: Mapping[str, Output]) -> None:
    """Refuse names that would collide in results, or in the tables of runs and of predictions."""
    slopes = [name for by_input in derivative_names(inputs, outputs).values() for name in by_input.values()]
    if len(slopes) > limits.DERIVATIVES:
        raise SpecError(
            ("outputs",),
            f"The gradients have {len(slopes):,} derivatives, and the limit is {limits.DERIVATIVES:,}.",
        )
    taken = dict.fromkeys(RUN_COLUMNS, "a column of the table of runs") | dict.fromkeys(
        slopes, "a derivative"
    )
    taken |= {noise_name(name): f"the uncertainty of {name!r}" for name in outputs}
    taken |= {original_name(name): f"the solver's own {name!r}" for name in outputs if outputs[name].axes}

    def take(name: str, role: str, *keys: str) -> None:
        if name in taken:
            raise SpecError((*keys, name), f"The name {name!r} is taken by {taken[name]}. Choose another.")
        taken[name] = role

    for name in inputs:
        take(name, "an input", "inputs")
    for name in outputs:
        take(name, "an output", "outputs")
    axes: dict[str, object] = {}
    for output, declared in outputs.items():
        for name, axis in declared.axes.items():
            # Outputs share an axis by declaring it alike.
            if axes.get(name) != axis:
                take(name, f"an axis of {output!r} that differs from this", "outputs", output, "axes")
                axes[name] = axis
