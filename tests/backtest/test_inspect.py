import json
from pathlib import Path

import numpy as np
import pytest
from paho.mqtt.publish import single

from streamsfa_connectors.times.values import parse_time
from tests.backtest.logs import CHANNELS, pump, stamped, write, write_wav
from tests.mqtt.broker import HOST, Mosquitto


def busy_log(path="pump.csv"):
    """A log with a counter, a battery level, text, a blank and an error code."""
    rows = [[*row, 7 * n, 99 - n % 2, "fine"] for n, row in enumerate(stamped(pump(100)))]
    rows[10][1], rows[20][1] = "", -7999
    return write(path, rows, ("time", *CHANNELS, "pulses", "battery", "remark"))


def test_json_has_rows_times_channels_and_what_is_ignored(run):
    found = json.loads(run("inspect", busy_log(), "--json").stdout)
    flow = np.delete(pump(100)[:, 0], [10, 20])
    assert found["rows"] == 100
    assert found["time"] == {"first": "2026-03-01T00:00:00Z", "last": "2026-03-01T01:39:00Z"}
    assert tuple(found["channels"]) == CHANNELS
    assert found["channels"]["flow"]["mean"] == pytest.approx(flow.mean())
    assert found["channels"]["flow"]["missing"] == 2
    assert set(found["ignored"]) == {"pulses", "battery", "remark"}
    assert "counter" in found["ignored"]["pulses"]


def test_text_says_the_same_and_keep_keeps_a_counter(run):
    text = run("inspect", busy_log(), "--keep", "pulses").stdout
    assert "2026-03-01T00:00:00Z to 2026-03-01T01:39:00Z" in text
    assert "\n  pulses " in text
    assert "Left out: battery" in text


def test_a_file_with_no_times_says_so(run):
    found = json.loads(run("inspect", write("a.csv", pump(5).tolist(), CHANNELS), "--json").stdout)
    assert (found["rows"], found["time"]) == (5, None)


def test_long_format_counts_joined_rows(run):
    rows = stamped(pump(30))
    long = [[time, *cell] for time, *row in rows for cell in zip(CHANNELS, row, strict=True)]
    found = json.loads(
        run("inspect", write("a.csv", long, ("time", "tag", "value")), "--json").stdout
    )
    assert (found["rows"], found["channels"]["head"]["missing"]) == (30, 0)


def test_a_recording_shows_its_samples(run):
    write_wav("hum.wav", np.sin(np.arange(5000)))
    assert "5,000 samples at 4,096 Hz" in run("inspect", "hum.wav").stdout


def test_a_configs_sources_are_read_with_its_settings_and_no_state_is_made(run):
    busy_log()
    config = '[monitor]\nexclude = ["head"]\n[[source]]\ntype = "file"\npath = "*.csv"\n'
    Path("plant.toml").write_text(config)
    [found] = json.loads(run("inspect", "plant.toml", "--json").stdout)["sources"]
    assert (found["assets"], list(found["channels"])) == ({"pump": 100}, ["flow", "temp"])
    assert not Path("state").exists()


@pytest.mark.parametrize(
    ("name", "rows", "channel", "mean"),
    [
        ("campbell_toa5_daily.dat", 200, "AirTC_Avg", -5.026),
        ("ibutton.csv", 2048, None, 12.9034),
        ("hobo_semicolon_decimalcomma.txt", 101, None, 12.6634),
        ("homeassistant_history.csv", 1184, None, 71.4881),
        ("labview_3ch.lvm", 200, "F", -0.0061),
    ],
)
def test_real_loggers_files_are_read_right(run, public_data, name, rows, channel, mean):
    found = json.loads(run("inspect", public_data / "loggers" / name, "--json").stdout)
    channels = found["channels"]
    assert found["rows"] == rows
    assert channels[channel or next(iter(channels))]["mean"] == pytest.approx(mean, abs=5e-4)


def test_a_configs_broker_is_listened_to(run, program, tmp_path):
    with Mosquitto(program("mosquitto"), tmp_path) as broker:
        message = json.dumps({"time": 1790000000, "flow": 3, "rssi": -70})
        single("plant/pump", message, qos=1, retain=True, hostname=HOST, port=broker.port)
        source = f'[[source]]\ntype = "mqtt"\nurl = "{broker.url}"\ntopics = ["plant/{{asset}}"]'
        Path("plant.toml").write_text(source)
        [found] = json.loads(run("inspect", "plant.toml", "--listen", 3, "--json").stdout)[
            "sources"
        ]
    assert (found["assets"], list(found["ignored"])) == ({"pump": 1}, ["rssi"])


def test_every_asset_at_a_broker_is_shown(run, program, tmp_path):
    names = [f"pump{number}" for number in range(20)]
    with Mosquitto(program("mosquitto"), tmp_path) as broker:
        for name in names:
            single(f"plant/{name}", '{"flow": 2}', 1, True, hostname=HOST, port=broker.port)
        source = f'[[source]]\ntype = "mqtt"\nurl = "{broker.url}"\ntopics = ["plant/{{asset}}"]'
        (config := tmp_path / "streamsfa.toml").write_text(source)
        [found] = json.loads(run("inspect", config, "--listen", 2, "--json").stdout)["sources"]
    assert found["assets"] == dict.fromkeys(names, 1)


def test_line_protocol_from_a_broker_shows_its_channels(run, program, tmp_path):
    with Mosquitto(program("mosquitto"), tmp_path) as broker:
        lines = [f'opcua {name}=3,Quality="OK (0x0)" 1790000000000000000' for name in "ab"]
        single("plant/pump", "\n".join(lines), qos=1, retain=True, hostname=HOST, port=broker.port)
        source = f'[[source]]\ntype = "mqtt"\nurl = "{broker.url}"\ntopics = ["plant/{{asset}}"]'
        Path("plant.toml").write_text(source)
        output = run("inspect", "plant.toml", "--listen", 3, "--json").stdout
    [found] = json.loads(output)["sources"]
    assert (found["assets"], list(found["channels"])) == ({"pump": 1}, ["opcua.a", "opcua.b"])


def test_every_guess_can_be_overruled_alike_by_an_option_and_a_config(run):
    rows = "".join(f"{n // 2} 2026;{'ab'[n % 2]};{n} kW\n" for n in range(2, 8))
    Path("a.csv").write_bytes(f"Журнал\nдень;что;сила\n{rows}".encode("cp1251"))
    options = {"header": 2, "time_format": "%j %Y", "channel": "что", "encoding": "cp1251"}
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
    found = json.loads(run("inspect", "a.csv", *flags, "--json").stdout)
    assert found["time"] == {"first": "2026-01-01T00:00:00Z", "last": "2026-01-03T00:00:00Z"}
    assert {name: c["unit"] for name, c in found["channels"].items()} == {"a": "kW", "b": "kW"}
    options["channel_column"] = options.pop("channel")
    keys = "".join(f"{key} = {value!r}\n" for key, value in options.items())
    Path("plant.toml").write_text(f'[[source]]\ntype = "file"\npath = "a.csv"\n{keys}', "utf-8")
    [followed] = json.loads(run("inspect", "plant.toml", "--json").stdout)["sources"]
    assert (followed["time"], followed["channels"]) == (found["time"], found["channels"])


def test_a_sensor_that_is_named_like_a_counter_is_a_channel(run):
    rows = [[*row, n % 16, n * 0.5] for n, row in enumerate(stamped(pump(100)))]
    header = ("time", "power_total", "Id", "runtime", "seq", "energy_total")
    found = json.loads(run("inspect", write("a.csv", rows, header), "--json").stdout)
    assert list(found["channels"]) == ["power_total", "Id", "runtime"]


def test_awkward_exports_and_messages_are_read_right(run, public_data):
    folder = public_data / "awkward"
    for name, right in json.loads((folder / "expected.json").read_text()).items():
        found = json.loads(run("inspect", folder / name, "--json").stdout)
        assert (found["rows"], found["dropped"]) == (right["rows"], {}), name
        for end in ("first", "last") if right["first"] else ():
            assert parse_time(found["time"][end]) == parse_time(right[end]), name
        for channel, mean in right["means"].items():
            [figures] = (c for key, c in found["channels"].items() if key.endswith(channel))
            assert figures["mean"] == pytest.approx(mean, abs=1e-3), name
