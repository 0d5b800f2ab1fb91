import pytest

from tests.files.collect import read


@pytest.fixture
def table(tmp_path):
    """Read text or bytes as the content of a file."""

    def read_content(content, name="pump.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read(path, **options)

    return read_content
