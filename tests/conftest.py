from pathlib import Path

import pytest

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets, which keep their own licences and so live outside."""
    if not DATA.is_dir():
        pytest.skip("the real data sets are not at ../shared/data")
    return DATA
