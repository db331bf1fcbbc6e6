import itertools
import os

import pytest


@pytest.fixture
def fail_sync(monkeypatch):
    """Have one `fsync` raise, counted from now. There is one before and one after every rename."""

    def fail_sync(step, fault):
        calls = itertools.count()

        def sync(descriptor):
            if next(calls) == step:
                raise fault

        monkeypatch.setattr(os, "fsync", sync)

    return fail_sync
