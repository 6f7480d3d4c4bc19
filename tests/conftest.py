import pytest

from tests.reference import DATA


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets, which keep their own licences and so live outside."""
    if not DATA.is_dir():
        pytest.skip("the real data sets are not at ../shared/data")
    return DATA
