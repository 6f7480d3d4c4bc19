import signal

import pytest

from tests.reference import DATA


def pytest_configure():
    # A shell starts background jobs with Ctrl-C ignored, and some tests send it.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets, which keep their own licences and so live outside."""
    if not DATA.is_dir():
        pytest.skip("the real data sets are not at ../shared/data")
    return DATA
