"""Every run of a campaign, by column name."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from doe_engine.errors import missing_extra
from doe_engine.loop.layout import Layout
from doe_engine.spec.columns import Column
from doe_engine.store.records import COST, REASON, RUN_FIELDS, SECONDS, SOURCE, STATUS, Records

if TYPE_CHECKING:
    import pandas
    import xarray


class Runs(dict[str, Column]):
    """A copy of the runs as numpy columns. As with a data frame, its length is the number of runs."""

    @classmethod
    def of(cls, records: Records, layout: Layout) -> Runs:
        rows, settings = records.rows, layout.settings

        def texts(field: int, labels: list[str] | None = None) -> Column:
            known = labels or layout.header.labels[RUN_FIELDS[field]]
            return np.array(known, dtype=object)[rows[:, field].astype(np.int64)]

        return cls(
            {"run_id": np.arange(len(rows)), "run_source": texts(SOURCE), "run_status": texts(STATUS)}
            | settings.space.columns(layout.values(rows))
            | dict(zip(settings.outputs, rows[:, layout.outputs].T, strict=True))
            | {"run_cost": rows[:, COST].copy(), "run_seconds": rows[:, SECONDS].copy()}
            | {"run_reason": texts(REASON, records.messages)}
        )

    def __len__(self) -> int:
        return len(next(iter(self.values()), ()))

    def __repr__(self) -> str:
        return f"<{len(self)} runs with the columns {', '.join(self)}>"

    def to_pandas(self) -> pandas.DataFrame:
        """A data frame indexed by `run_id`."""
        try:
            import pandas
        except ImportError:
            raise missing_extra("pandas", "pandas") from None
        return pandas.DataFrame(dict(self)).set_index("run_id")

    def to_xarray(self) -> xarray.Dataset:
        """A data set with one variable for each column, along `run_id`."""
        try:
            import xarray
        except ImportError:
            raise missing_extra("xarray", "xarray") from None
        variables: dict[str, Any] = {name: ("run_id", column) for name, column in self.items()}
        return xarray.Dataset(variables)
