import gzip
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_agent.core.channel import MAX_CHANNELS, Channel
from edge_agent.core.errors import InputError
from edge_agent.lab import sheet, tables
from edge_agent.lab.tables import read_history

CLEAN = """\
time,temp [degC],temp flag,cond [mS/cm],cond source
2024-01-12T00:00:00Z,-1.25,1,49.69,measured
2024-01-12T12:30:00Z,,9,49.7,imputed
2024-01-13T15:00:00Z,10.6,4,,missing
"""
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
START_S = 1705017600
SEEDED = settings(derandomize=True, deadline=None, max_examples=100, database=None)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")

    def read(*contents, suffix=".csv"):
        paths = [folder / f"{name}{suffix}" for name in "abc"[: len(contents)]]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_history(paths)

    return read


def assert_same(got, expected):
    assert got.channels == expected.channels
    for field in ("time_s", "values", "labels", "asleep"):
        np.testing.assert_array_equal(getattr(got, field), getattr(expected, field), strict=True)


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


def with_times(*times):
    return HEADER + "".join(f'"{time}"{row[20:]}' for time, row in zip(times, ROWS, strict=True))


def test_a_clean_table(read):
    history = read(CLEAN)
    assert history.channels == (Channel("temp", "degC"), Channel("cond", "mS/cm"))
    assert history.time_s.tolist() == [START_S, START_S + 45000, START_S + 140400]
    np.testing.assert_array_equal(history.values, [[-1.25, 49.69], [np.nan, np.nan], [10.6, np.nan]])
    assert history.labels.tolist() == [[1, 0], [0, 0], [4, 0]]
    assert history.labels.dtype == np.int8
    assert history.asleep.tolist() == [[False, False], [False, True], [False, False]]
    assert history.visits == ()


SAME = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "quoted decimal commas": each_line(lambda line: '"' + line.replace(",", '","').replace(".", ",") + '"'),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "spaces": CLEAN.replace(",", " , "),
    "header case": " Time ,temp  [DEGC],Temp Flag,cond[ms/cm],COND_SOURCE\n" + "".join(ROWS),
    "other headings": CLEAN.replace("time", "Timestamp (UTC)").replace("[degC]", "(°C)"),
    "titles": 'sep=,\n"Wharf 1\nTime,12:30\n2024-02-01,,,,\n\n' + CLEAN,
    "empty rows": HEADER + "\n,,,,\n  \n".join(ROWS) + ",,\n",
    "empty columns": each_line(lambda line: f",{line},,"),
    "separator after the rows only": HEADER + "".join(ROWS).replace("\n", ",\n"),
    "separator after the header only": CLEAN.replace("\n", ",\n", 1),
    "row index": "," + HEADER + "".join(f"{index},{row}" for index, row in enumerate(ROWS)),
    "text column": each_line(lambda line: line + (",site" if line.startswith("time") else ",north pier")),
    "empty notes": each_line(lambda line: line + (",Notes" if line.startswith("time") else ",")),
    "NA spellings": CLEAN.replace(",,9", ",#N/A,NA").replace(",,missing", ",NaN,Missing"),
    "number spellings": CLEAN.replace("-1.25,1", "\N{MINUS SIGN}1.250,1.0").replace("10.6", "+1.06E1"),
    "unsorted and repeated": HEADER + "".join(ROWS[::-1] + ROWS[:2]),
    "joined end to end": HEADER + ROWS[0] + CLEAN,
    "no offset": CLEAN.replace("Z", ""),
    "offsets": with_times("2024-01-12T05:30:00+05:30", "2024-01-12 12:30:00", "2024-01-13 10:00 -0500"),
    "day first": with_times("12/01/2024", "12/1/2024 12:30", "13/01/2024 15:00:00.000"),
    "month first": with_times("1/12/2024 12:00 AM", "1/12/2024 12:30 PM", "1/13/2024, 3:00:00 pm"),
    "month names": with_times("12-Jan-2024 00:00", "January 12, 2024 12:30 UTC", "13 jan 2024 16:00 GMT+01"),
    "year first": with_times("2024/1/12 0:00", "20240112T123000Z", "2024.01.13 15:00"),
}


@pytest.mark.parametrize("case", SAME)
def test_a_table_as_users_save_it(read, case):
    assert_same(read(SAME[case]), read(CLEAN))


def test_gzip(read):
    assert_same(read(gzip.compress(CLEAN.encode()), suffix=".csv.GZ"), read(CLEAN))


def test_dates_with_points_have_the_day_first(read):
    assert read("time;a\n12.01.2024 00:00;1,234\n").time_s.tolist() == [START_S]


def test_an_ignored_column_is_named(read, caplog):
    read(SAME["text column"])
    assert "ignoring the text column 'site'" in caplog.text


REFUSED = {
    "open date order": (with_times("01/02/2024", "02/02/2024", "03/02/2024"), "line 2: '01/02/2024'.*day or the month"),
    "two date orders": (with_times("13/01/2024", "01/14/2024", "01/02/2024"), "line 3: '01/14/2024'.*'13/01/2024'"),
    "short year": (with_times("13/01/24", "14/01/24", "15/01/24"), "line 2: '13/01/24'.*write it like"),
    "no such day": (CLEAN.replace("01-13", "02-30"), "line 4: '2024-02-30T15:00:00Z'"),
    "named zone": (CLEAN.replace("Z", " EST"), "line 2: '2024-01-12T00:00:00 EST'"),
    "point in the clock": (CLEAN.replace("12:30:00Z", "12.30"), "line 3: '2024-01-12T12.30'"),
    "13 PM": (CLEAN.replace("15:00:00Z", "13:00 PM"), "line 4: .* is not a date and time"),
    "integer time": ("time,a\n1701011200000,1\n", "line 2: '1701011200000'"),
    "no time": (CLEAN + ",1,1,1,\n", "line 5: '' under 'time'"),
    "totals": (CLEAN + "Total,9.35,,,\n", "line 5: 'Total'"),
    "text": ("Title\n\n" + CLEAN.replace("10.6", "ca. 10"), r"line 6: 'ca. 10' under 'temp \[degC\]'.*empty the cell"),
    "text without a unit": ("time,a\n2024-01-01,12 C\n", "line 2: '12 C'"),
    "inf": (CLEAN.replace("10.6", "-inf"), "line 4: '-inf'"),
    "overflow": (CLEAN.replace("10.6", "1e999"), "line 4: '1e999'"),
    "underscore": (CLEAN.replace("10.6", "10_6"), "line 4: '10_6'"),
    "open comma": ('time,a\n2024-01-01,"1,234"\n2024-01-02,987\n', "line 2: '1,234'.*thousands"),
    "two marks": ("time;a;b\n2024-01-01;1.234;0,5\n", "line 2: '0,5'.*'1.234'"),
    "grouped": ("time;a\n2024-01-01;1.234,5\n", "line 2: '1.234,5'"),
    "bare decimal comma": ("time,a,b\n2024-01-01,1,2\n2024-01-02,10,6,\n", "line 3: .*4 cells"),
    "flag": (CLEAN.replace(",4,", ",0,"), "line 4: '0' under 'temp flag'.*1, 2, 3 or 4"),
    "source": (CLEAN.replace("imputed", "guess"), "line 3: 'guess'.*measured, imputed or missing"),
    "missing, with a value": (CLEAN.replace("imputed", "missing"), "line 3: 'cond' is '49.7'"),
    "cut last row": (CLEAN[:-14], "line 4: .*2 cells.*complete or delete"),
    "open quote": (CLEAN.replace("49.69", '"49.69'), "line 2: .*quotation marks"),
    "line after a quoted break": ('time,a,notes\n2024-01-01,1,"x\ny"\n2024-01-02,?,\n', r"line 4: '\?'"),
    "duplicate column": (CLEAN.replace("temp flag", "Temp [K]"), r"line 1: 'Temp \[K\]' repeats"),
    "two time columns": (CLEAN.replace("temp flag", "time"), "line 1: .*both give the time"),
    "stray flag column": (CLEAN.replace("temp flag", "tmp flag"), "line 1: 'tmp flag' belongs to no channel"),
    "bad heading": (CLEAN.replace("[degC]", "[degC"), "line 1: .*is not a channel"),
    "no heading": (CLEAN.replace("temp flag", ""), "line 2: '1' under 'column 3'"),
    "no time column": (CLEAN.replace("time", "when"), "line 1: no header with a time column"),
    "local time column": (CLEAN.replace("time", "time [CET]"), "line 1: no header with a time column"),
    "rows above the header": (ROWS[0] + HEADER + ROWS[1], "line 1: .*above the header"),
    "long form": ("time,sensor,value\n2024-01-01,a,1\n2024-01-02,b,2\n", "line 1: 'sensor' suggests a row per"),
    "no channel": ("time,\n2024-01-01,\n", "line 1: no column of readings"),
    "no rows": (HEADER + ",,,,\n", "line 1: no rows"),
    "empty": ("", "empty"),
    "two values": (CLEAN + ROWS[0].replace("-1.25", "2"), "line 5: the value of 'temp' is 2.0, but -1.25 .*line 2"),
    "two flags": (CLEAN + ROWS[0].replace(",1,", ",3,"), "line 5: the flag of 'temp' is 3, but 1 .*line 2"),
    "Latin-1": ((CLEAN + "°").encode("latin-1"), "line 5: byte 0xb0 is not UTF-8"),
    "UTF-16": (CLEAN.encode("utf-16"), "line 1: .*UTF-8"),
    "zeros after a power cut": (CLEAN + "\0" * 99, "line 5: byte 0x00"),
    "one long line": ("x" * 200_000, "line 1: no header"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_bad_input_gets_one_line_that_names_the_place(read, case):
    content, message = REFUSED[case]
    with pytest.raises(InputError, match=rf"a\.csv.*{message}") as refusal:
        read(content)
    assert len(str(refusal.value).splitlines()) == 1


@pytest.mark.parametrize("content", [gzip.compress(CLEAN.encode(), mtime=0)[:-9], CLEAN], ids=["cut", "plain"])
def test_broken_gzip(read, content):
    with pytest.raises(InputError, match=r"a\.gz: not a whole gzip"):
        read(content, suffix=".gz")


def test_no_file(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv: No such file"):
        read_history([tmp_path / "absent.csv"])
    with pytest.raises(InputError, match="at least one file"):
        read_history([])


def test_overlapping_files_merge(read):
    assert_same(read(HEADER + ROWS[1] + ROWS[2], HEADER.upper() + ROWS[0] + ROWS[1]), read(CLEAN))


def test_files_with_other_channels_merge(read):
    history = read("time,a\n2024-01-01,1\n2024-01-03,3\n", "time,b\n2024-01-02,20\n2024-01-03,30\n")
    assert history.channels == (Channel("a"), Channel("b"))
    np.testing.assert_array_equal(history.values, [[1, np.nan], [np.nan, 20], [3, 30]])


def test_a_reading_fills_another_files_gap(read):
    history = read("time,cond [mS/cm]\n2024-01-12T12:30:00Z,50\n", CLEAN)
    assert history.values[1, 0] == 50
    assert not history.asleep.any()


def test_files_that_disagree(read):
    with pytest.raises(InputError, match=r"b\.csv, line 2: .* is 10.7, but 10.6 .*a\.csv, line 4"):
        read(CLEAN, HEADER + ROWS[2].replace("10.6", "10.7"))
    with pytest.raises(InputError, match=r"b\.csv: 'temp \[degF\]' is 'temp \[degC\]' in .*a\.csv"):
        read(CLEAN, CLEAN.replace("degC", "degF"))


def wide(count, prefix="t"):
    return "time" + "".join(f",{prefix}{index}" for index in range(count)) + "\n2024-01-01" + ",1" * count


def test_channel_limit(read):
    assert len(read(wide(MAX_CHANNELS)).channels) == MAX_CHANNELS
    for contents in ([wide(MAX_CHANNELS + 1)], [wide(10 * MAX_CHANNELS)], [wide(MAX_CHANNELS), wide(1, "u")]):
        with pytest.raises(InputError, match=f"at most {MAX_CHANNELS}"):
            read(*contents)


def test_size_limits(read, monkeypatch):
    monkeypatch.setattr(sheet, "MAX_TEXT_BYTES", 1000)
    monkeypatch.setattr(tables, "MAX_VALUES", 5)
    with pytest.raises(InputError, match="over the limit"):
        read(CLEAN * 10)
    with pytest.raises(InputError, match="over the limit"):
        read(gzip.compress(CLEAN.encode() * 10), suffix=".gz")
    with pytest.raises(InputError, match="3 rows of 2 channels is over 5"):
        read(CLEAN)


@SEEDED
@given(st.lists(st.none() | st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=20), st.data())
def test_values_come_back_bit_for_bit_whatever_follows(read, numbers, data):
    rows = [f"2024-01-{day:02},{'' if number is None else repr(number)}\n" for day, number in enumerate(numbers, 1)]
    text = "time,a\n" + "".join(rows)
    whole = read(text)
    assert whole.values.tobytes() == np.array(numbers, dtype=np.float64).tobytes()
    assert read(text.replace(",", ";").replace(".", ",")).values.tobytes() == whole.values.tobytes()
    count = data.draw(st.integers(1, len(rows)))
    assert_same(read("time,a\n" + "".join(rows[:count])), whole.stretch(0, count))


@SEEDED
@given(
    st.datetimes(datetime(1971, 1, 1), datetime(2100, 1, 1), timezones=st.just(UTC)),
    st.integers(-48, 56),
    st.sampled_from(["%Y-%m-%dT%H:%M:%S.%f%z", "%d.%m.%Y %H:%M:%S,%f %z", "%Y/%m/%d %I:%M:%S.%f %p %z"]),
)
def test_every_spelling_of_a_time_is_the_same_instant(read, moment, quarter_hours, form):
    local = moment.astimezone(timezone(timedelta(minutes=15 * quarter_hours)))
    assert read(f"time;a\n{local:{form}};1\n").time_s.tolist() == [moment.timestamp()]


@settings(SEEDED, max_examples=300)
@given(
    st.integers(0, len(CLEAN)), st.integers(0, 30), st.binary(max_size=4) | st.text(',;"\n\r []-.:09e').map(str.encode)
)
def test_a_damaged_file_is_read_or_refused_in_one_line(read, at, lost, junk):
    try:
        outcome = read(CLEAN[:at].encode() + junk + CLEAN[at + lost :].encode())
    except InputError as error:
        outcome = str(error)
    if isinstance(outcome, str):
        assert "a.csv" in outcome
        assert len(outcome.splitlines()) == 1
    else:
        assert (np.diff(outcome.time_s) > 0).all()
        assert not np.isinf(outcome.values).any()
