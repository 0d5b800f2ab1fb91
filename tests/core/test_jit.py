import importlib.util
import logging
import pkgutil
import shutil
import sys
from importlib import import_module
from types import ModuleType

import numba
import numpy as np
import pytest
from numba.core.dispatcher import Dispatcher

import streamsfa
from streamsfa.core import jit

SOURCE = """
from streamsfa.core.jit import kernel, subkernel

@subkernel
def finite(value):
    return abs(value) <= 1e300

@kernel
def count_finite(values):
    count = 0
    for value in values:
        count += finite(value)
    return count
"""
VALUES = np.array([1.0, np.nan, np.inf, -2.0] * 20)


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Import a kernel afresh, as a new process would, and check that it works."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    (tmp_path / "counting.py").write_text(SOURCE)

    def run(before_call=lambda: None):
        spec = importlib.util.spec_from_file_location("counting", tmp_path / "counting.py")
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "counting", module)
        spec.loader.exec_module(module)
        before_call()
        assert module.count_finite(VALUES) == 40  # fast maths has kept the checks for bad values
        return "cached" if module.count_finite.stats.cache_hits else "compiled"

    return run


def test_only_a_cold_start_compiles_and_says_so(start, caplog):
    caplog.set_level(logging.INFO, "streamsfa")
    for expected in "compiled", "cached":
        jit._announce_compiling.cache_clear()
        caplog.clear()
        assert start() == expected
        assert ("compiling" in caplog.text) == (expected == "compiled")


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("length", [0, 40])
def test_a_cache_cut_short_by_a_power_cut_is_rebuilt(start, tmp_path, pattern, length):
    start()
    [file] = tmp_path.rglob(pattern)
    file.write_bytes(file.read_bytes()[:length])
    assert [start(), start()] == ["compiled", "cached"]


def test_kernels_run_where_no_folder_is_writable(start, tmp_path, monkeypatch):
    (tmp_path / "__pycache__").touch()  # a file in the folder's place stops even root
    for name in "HOME", "XDG_CACHE_HOME":
        monkeypatch.setenv(name, str(tmp_path / "__pycache__"))
    assert [start(), start()] == ["compiled", "compiled"]


def test_kernels_run_when_the_cache_cannot_be_written(start, tmp_path):
    def block():
        shutil.rmtree(tmp_path / "__pycache__")
        (tmp_path / "__pycache__").touch()

    assert start(before_call=block) == "compiled"


def test_no_compiled_function_calls_a_kernel():
    """A kernel that was loaded from the cache keeps nothing for another to link against."""
    modules = pkgutil.walk_packages(streamsfa.__path__, "streamsfa.")
    names = [module.name for module in modules if not module.name.endswith("__main__")]
    spaces = [vars(import_module(name)) for name in names]
    compiled = {f for space in spaces for f in space.values() if isinstance(f, Dispatcher)}
    kernels = {f for f in compiled if f.targetoptions.get("nogil")}
    assert len(kernels) > 20
    for function in compiled:
        names, space = function.py_func.__code__.co_names, function.py_func.__globals__
        known = [space.get(name) for name in names]
        known += [vars(m).get(name) for m in known if isinstance(m, ModuleType) for name in names]
        assert not [f for f in known if isinstance(f, Dispatcher) and f in kernels], function
