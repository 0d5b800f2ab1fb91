"""The daemon as a system's service."""

import os
import shutil
import socket
import subprocess
import sys
import time
from urllib.request import urlopen

import psutil
import pytest

from tests.mqtt.broker import wait_for
from tests.service.site import FILES, JSONL, MONITOR, PATIENCE, ROOT, seqs, stop, up_to


def test_it_tells_systemd_how_it_is_and_stops_cleanly(site, tmp_path_factory):
    address = str(tmp_path_factory.mktemp("s") / "notify")
    site.append(0, 300)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(address)
        systemd.settimeout(PATIENCE)
        process = site.spawn(environment={"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "2000000"})
        assert [systemd.recv(100) for _ in range(2)] == [b"READY=1", b"WATCHDOG=1"]
        site.wait_for_lines(300)
        process.terminate()
        wait_for(lambda: systemd.recv(100) == b"STOPPING=1")
    assert process.wait(PATIENCE) == 0
    assert sorted(path.name for path in site.state.iterdir()) == ["lock", "state.db"]


def test_with_a_dashboard_it_serves_and_when_idle_writes_nothing(site):
    site.configure(MONITOR, FILES, JSONL, '[web]\nlisten = "127.0.0.1:0"')
    site.append(0, 300)
    process = site.spawn()
    site.wait_for_lines(300)
    address = site.log.partition("dashboard at ")[2].split()[0]
    with urlopen(f"{address}/metrics") as answer:
        assert b'asset="pump"' in answer.read()
    assert site.command("ack", "pump").exit_code == 0
    time.sleep(0.5)
    written = psutil.Process(process.pid).io_counters().write_count
    time.sleep(1.5)
    assert psutil.Process(process.pid).io_counters().write_count == written
    assert stop(process) == 0


@pytest.fixture
def install(site, tmp_path):
    """A copy of the packages, with their kernels cached."""
    site.append(0, 50)
    site.run_to(50)
    site.append(50, 100)
    folder = tmp_path / "install"
    for package in (ROOT / "streamsfa", ROOT / "connectors" / "streamsfa_connectors"):
        shutil.copytree(package, folder / package.name)
    return folder


def test_it_starts_with_a_damaged_kernel_cache(site, install):
    indexes = list(install.glob("streamsfa/fleet/__pycache__/*.nbi"))
    if not indexes:
        pytest.skip("kernels are not cached beside the source")
    for index in indexes:
        os.truncate(index, 0)
    process = site.spawn(environment={"PYTHONPATH": str(install)})
    assert wait_for(psutil.Process(process.pid).children, PATIENCE)  # which does the compiling
    site.wait_for_lines(100)
    assert stop(process) == 0
    assert "compiling" in site.log


def test_it_starts_with_a_read_only_install_and_home(site, install, namespace):
    protect = 'mount --bind "$HOME" "$HOME" && mount -o remount,ro,bind "$HOME" && exec "$@"'
    places = dict.fromkeys(
        ["PYTHONPATH", "HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(install)
    )
    process = site.spawn(*namespace, "sh", "-c", protect, "sh", environment=places)
    site.wait_for_lines(100)
    assert stop(process) == 0
    assert seqs(site.readings()) == up_to(100)


def test_systemd_accepts_the_unit(tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd is not installed")
    unit = tmp_path / "streamsfa.service"
    text = (ROOT / "config" / unit.name).read_text()
    unit.write_text(text.replace("/opt/streamsfa/bin/streamsfa", shutil.which("true")))
    verdict = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert verdict.returncode == 0
    assert unit.name not in verdict.stderr


def test_the_rehearsals_leave_no_kernel_for_the_daemon_to_compile():
    """Those of `SFA` aside, which the daemon never calls."""
    script = (
        "import gc, numba; from streamsfa.service import daemon, warmup\n"
        "warmup._rehearse(); warmup._rehearse_waveforms()\n"
        "for it in gc.get_objects():\n"
        "    if isinstance(it, numba.core.dispatcher.Dispatcher) and not it.signatures:\n"
        "        it.targetoptions.get('nogil') and print(f'{it.__module__}.{it.__name__}')"
    )
    unused = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    of_sfa = "streamsfa.sfa.", "streamsfa.features.embedding.", "streamsfa.features.expansion."
    assert unused and [name for name in unused if not name.startswith(of_sfa)] == []
