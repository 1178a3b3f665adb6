import pytest

from vwjax.render import backends


@pytest.fixture
def untried_backends():
    """Forgets which rasterisers have been chosen and tried, before the test and after it."""

    def forget():
        backends._resolved.cache_clear()
        backends._fault_of.cache_clear()

    forget()
    yield
    forget()
