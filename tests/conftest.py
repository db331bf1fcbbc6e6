import pytest
from hypothesis import settings

from doe_engine.gp.threads import one_thread

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _one_blas_thread():
    """Tests call the toolkit directly, beside other tests, where BLAS threads would only fight."""
    with one_thread():
        yield
