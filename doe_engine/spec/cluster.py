"""Where a source is run: the campaign file's `cluster` key. These models check form alone."""

from __future__ import annotations

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from doe_engine.errors import unknown

MAX_WORKERS = 1024
MAX_JOBS = 10_000


class TlsSpec(BaseModel):
    """PEM files with which to reach a `tls://` scheduler. The key may be part of the certificate's file."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    ca_file: str
    cert: str
    key: str | None = None


class ClusterSpec(BaseModel):
    """Workers on this machine, an existing scheduler, or batch jobs, whose other keys go to dask-jobqueue."""

    model_config = ConfigDict(extra="allow", frozen=True, coerce_numbers_to_str=True)

    workers: int | None = Field(None, ge=1, le=MAX_WORKERS)
    scheduler: str | None = None
    tls: TlsSpec | None = None
    jobqueue: Literal["slurm", "pbs", "sge", "lsf", "oar", "moab", "htcondor"] | None = None
    jobs: int = Field(1, ge=1, le=MAX_JOBS)

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if self.model_extra and not self.jobqueue:
            raise ValueError(unknown("key", next(iter(self.model_extra)), type(self).model_fields))
        kinds = [key for key in ("workers", "scheduler", "jobqueue") if getattr(self, key)]
        if len(kinds) > 1:
            raise ValueError(f"Give only one of {' and '.join(kinds)}.")
        if self.jobs > 1 and not self.jobqueue:
            raise ValueError(
                "jobs needs a batch system, such as jobqueue: slurm. On this machine, give workers."
            )
        if self.tls and not (self.scheduler or "").startswith("tls://"):
            raise ValueError("tls needs a scheduler whose address starts with tls://.")
        return self
