import pytest

from tests.spark.cluster import session


@pytest.fixture(scope="package")
def spark(program, tmp_path_factory):
    """One session for all, since it takes long to start."""
    program("java")
    with session(tmp_path_factory.mktemp("spark")) as spark:
        yield spark
