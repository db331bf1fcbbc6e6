"""Running a campaign on dask: simulators, clusters, and the loop that keeps the workers busy."""

from doe_engine.run.session import drive

__all__ = ["drive"]
