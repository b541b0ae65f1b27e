import signal

import pytest
from hypothesis import HealthCheck, settings

# Seeded, so that a failure repeats; no deadline, since a first example may compile kernels.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture
def ctrl_c():
    """Have SIGINT raise KeyboardInterrupt, even in a background job, which ignores the signal."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, handler)
