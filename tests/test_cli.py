import subprocess
import sys


def test_help_lists_the_commands_and_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "streamsfa", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"numba", "numpy", "pandas", "polars", "pyspark"}
    assert all(name in result.stdout for name in ("analyze", "demo", "rebaseline", "run"))
