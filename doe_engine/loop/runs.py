"""Every run of a campaign, by column name."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from doe_engine.errors import missing_extra
from doe_engine.loop.layout import Layout
from doe_engine.spec.axes import Axes
from doe_engine.spec.columns import Array, Column, Indices
from doe_engine.spec.labelled import original_name
from doe_engine.store.records import COST, EXCLUDED, REASON, SECONDS, SOURCE, STATUS, Records

if TYPE_CHECKING:
    import pandas
    import xarray


class Runs(dict[str, Column]):
    """A copy of the runs as numpy columns. As with a data frame, its length is the number of runs.

    The column of an output with axes has shape (runs, *axes).
    """

    axes: Mapping[str, Axes]
    """Of each column that has some."""

    @classmethod
    def of(cls, records: Records, layout: Layout) -> Runs:
        rows, settings, labels = records.rows, layout.settings, layout.header.labels
        ids = np.arange(len(rows))
        known = settings.space.columns(layout.values(rows))
        known |= {name: rows[:, layout.field[name]].copy() for name in settings.result_numbers}
        for name in settings.arrays:
            known[name] = stacked(
                records, name, settings.outputs[name].shape, ids, rows[:, layout.field[name]]
            )
        known |= {name: formula.evaluate(known).copy() for name, formula in settings.formulas.items()}
        shown = list(settings.space.names)
        for name in settings.outputs:
            noisy = name in settings.noises and not np.isnan(known[settings.noises[name]]).all()
            shown += [
                name,
                *([settings.noises[name]] if noisy else []),
                *settings.derivatives.get(name, {}).values(),
            ]
        reasons = np.where(rows[:, STATUS] == EXCLUDED, rows[:, layout.exclusion], rows[:, REASON])
        runs = cls(
            {"run_id": ids, "run_source": _texts(labels["run_source"], rows[:, SOURCE])}
            | {"run_status": _texts(labels["run_status"], rows[:, STATUS])}
            | {name: known[name] for name in shown}
            | {"run_cost": rows[:, COST].copy(), "run_seconds": rows[:, SECONDS].copy()}
            | {"run_reason": _texts(records.messages, reasons)}
        )
        runs.axes = {name: settings.axes(name) for name in settings.outputs if settings.axes(name)}
        return runs

    def __len__(self) -> int:
        return len(next(iter(self.values()), ()))

    def __repr__(self) -> str:
        return f"<{len(self)} runs with the columns {', '.join(self)}>"

    def to_pandas(self) -> pandas.DataFrame:
        """A data frame indexed by `run_id`. A curve or a field is an array in a cell."""
        try:
            import pandas
        except ImportError:
            raise missing_extra("pandas", "pandas") from None
        return pandas.DataFrame(
            {name: list(cells) if name in self.axes else cells for name, cells in self.items()}
        ).set_index("run_id")

    def to_xarray(self) -> xarray.Dataset:
        """A data set with one variable for each column, along `run_id` and its own axes."""
        try:
            import xarray
        except ImportError:
            raise missing_extra("xarray", "xarray") from None
        variables: dict[str, Any] = {
            name: (("run_id", *self.axes.get(name, ())), column) for name, column in self.items()
        }
        labels = {name: axis.labels for axes in self.axes.values() for name, axis in axes.items()}
        return xarray.Dataset(variables, labels)


def stacked(records: Records, name: str, shape: tuple[int, ...], ids: Indices, digests: Array) -> Array:
    """An output with axes in these runs, of shape (runs, *shape), with NaN where a run has none."""
    values = np.full((len(ids), *shape), np.nan)
    for row in np.flatnonzero(~np.isnan(digests)).tolist():
        values[row] = records.curve(name, int(ids[row]), digests[row]).values
    return values


def result_of(records: Records, layout: Layout, run: int) -> dict[str, Any]:
    """All that one run gave, by name."""
    row = zip(layout.settings.result_fields, records.rows[run, layout.results].tolist(), strict=True)
    cells = {name: cell for name, cell in row if not np.isnan(cell)}
    result: dict[str, Any] = {name: cells[name] for name in layout.settings.result_numbers if name in cells}
    for name in layout.settings.arrays:
        if (field := original_name(name) if original_name(name) in cells else name) in cells:
            curve = records.curve(field, run, cells[field])
            result |= {
                key: values.copy() for key, values in {name: curve.values, **curve.coordinates}.items()
            }
    return result


def _texts(labels: list[str], codes: Array) -> Column:
    return np.array(labels, dtype=object)[codes.astype(np.int64)]
