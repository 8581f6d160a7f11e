import pytest

from altmin.core.cluster import local_client


@pytest.fixture(scope="module")
def client():
    with local_client(2) as client:
        yield client
