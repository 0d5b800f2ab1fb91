import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets that docs/benchmarks.md describes."""
    folder = Path(os.environ.get("STREAMSFA_DATA", Path(__file__).parents[1] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no public data: set STREAMSFA_DATA to its folder")
    return folder


@pytest.fixture(scope="session")
def program():
    """Find a program by name. A missing one skips the test, or fails it in CI."""

    def find(name):
        path = shutil.which(name) or shutil.which(name, path="/usr/sbin")
        if path is None:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
        return path

    return find


@pytest.fixture(autouse=True)
def _java_for_the_spark_page(request, program):
    if request.path.name == "spark.md":
        program("java")
