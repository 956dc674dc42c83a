import pytest

from edge_agent.core.channel import Visit
from edge_agent.core.errors import InputError
from edge_agent.lab.tables import read_history

TABLE = "time,temp [degC],cond_east [mS/cm],m01,probeA,cellé\n2024-02-01T00:00:00Z,1,2,3,4,5\n"
HEADER = "time,channel,event\n"
LOG = HEADER + "2024-01-12T00:00:00Z,temp,cleaned\n2024-01-13T01:00:00Z,cond_east,calibrated\n"
VISITS = (Visit(1705017600, "temp", "cleaned"), Visit(1705107600, "cond_east", "calibrated"))


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "table.csv").write_bytes(TABLE.encode())
        (tmp_path / "service.csv").write_bytes(text.encode())
        return read_history([tmp_path / "table.csv"], tmp_path / "service.csv").visits

    return read


@pytest.mark.parametrize(
    "text",
    [
        LOG,
        "\ufeffWharf\r\n\r\nEvent;Who; Channel ;TIME\r\nCalibrated;Ann;cond_east;13/01/2024 1:00\r\n;;;\r\n"
        "cleaned ;;temp [degC];12/01/2024\r\n",
        LOG + "2024-01-12T01:00:00+01:00,temp,cleaned\n",
    ],
    ids=["clean", "typed", "repeated"],
)
def test_visits_come_once_and_in_time_order(read, text):
    assert read(text) == VISITS


def test_a_log_with_no_visits(read):
    assert read(HEADER) == ()


def test_accents_match_however_they_are_composed(read):
    assert read(HEADER + "2024-01-12,celle\N{COMBINING ACUTE ACCENT},cleaned\n")[0].channel == "cellé"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        *((typed, "temp") for typed in ("Temp", "\uff54emp", "tmep", "tmp", "tempp", "tenp", "temp [degF]")),
        ("cond east", "cond_east"),
        ("cond_eats", "cond_east"),
        ("m1", "m01"),
        ("probea", "probeA"),
    ],
)
def test_a_slip_names_the_nearest_channel(read, typed, meant):
    with pytest.raises(InputError, match=rf"service\.csv, line 4: .*did you mean '{meant}'"):
        read(LOG + f"2024-01-14,{typed},cleaned\n")


@pytest.mark.parametrize("name", ["oxygen", "temp2", "temp_top", "cond_west", "m02", "probeB"])
def test_another_sensor_is_ignored_with_a_warning(read, caplog, name):
    assert read(LOG + f"2024-01-14,{name},cleaned\n") == VISITS
    assert [record.levelname for record in caplog.records] == ["WARNING"]
    assert repr(name) in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LOG.replace("cleaned", "washed"), "line 2: 'washed'.*cleaned or calibrated"),
        (LOG.replace("temp", ""), "line 2: .*name the channel"),
        (LOG.replace("event", "what"), "line 1: 0 columns named 'event'"),
        (LOG.replace("event", "channel"), "line 1: 2 columns named 'channel'"),
        (HEADER + "01/02/2024,temp,cleaned\n", "line 2: '01/02/2024'.*day or the month"),
        (LOG[:-14], "line 3: .*2 cells"),
        ("", "empty"),
    ],
    ids=["event", "no channel", "lost column", "repeated column", "open date", "cut", "empty file"],
)
def test_a_bad_log_names_the_place(read, text, message):
    with pytest.raises(InputError, match=rf"service\.csv.*{message}"):
        read(text)
