import pytest

from tests.files.collect import read, utc


@pytest.mark.parametrize(
    ("name", "rows", "first", "channel", "mean"),
    [
        ("campbell_toa5_daily.dat", 200, "2014-11-02", "AirTC_Avg", -5.026),
        ("ibutton.csv", 2_048, "2015-06-01 07:55", "Value", 12.9034),
        ("ysi_exo_utf16.csv", 64, "2016-09-14 22:03:09", "Temp °C", 24.2616),
        ("hobo_semicolon_decimalcomma.txt", 101, "2023-10-09 05:00", "Temp (°C)", 12.6634),
        ("homeassistant_history.csv", 1_184, "2025-09-17 16:00", "sensor.washing", 71.4881),
        ("labview_3ch.lvm", 200, None, "F", -0.0061),
    ],
)
def test_real_loggers_files_give_their_readings(public_data, name, rows, first, channel, mean):
    found = read(public_data / "loggers" / name)
    (channel,) = (name for name in found.channels if name.startswith(channel))
    assert (len(found.rows), found.times[0]) == (rows, first and utc(first))
    assert found.mean(channel) == pytest.approx(mean, abs=5e-5)
    assert ("a second table" in found.ignored) == bool(found.rejects) == name.startswith("ysi")


@pytest.mark.parametrize(
    ("name", "options", "shape"),
    [
        ("skab/other/1.csv", {}, (1, 745, 8)),
        ("tep/d01_te.dat", {}, (1, 960, 52)),
        ("cmapss/train_FD002.txt", {"asset_column": 1}, (260, 53_759, 25)),
    ],
)
def test_benchmark_files_go_in_as_they_are(public_data, name, options, shape):
    found = read(public_data / name, **options)
    assert (
        len({asset for asset, _, _ in found.rows}),
        len(found.rows),
        len(found.channels),
    ) == shape
    assert not found.rejects
