import pytest

from tests.engines.clusters import dask_client, spark_session


@pytest.fixture(scope="module")
def client():
    with dask_client() as started:
        yield started


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    with spark_session(tmp_path_factory.mktemp("spark")) as session:
        yield session
