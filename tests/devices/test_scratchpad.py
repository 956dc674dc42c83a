import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_agent.core.channel import Reading
from edge_agent.devices.scratchpad import crc8, decode


def text(pad, verdict="YES"):
    return f"{pad} : crc={pad[-2:]} {verdict}\n{pad} t=4077937\n".encode()


def sealed(pad):
    return text(f"{pad} {crc8(bytes.fromhex(pad)):02x}")


CASES = {
    "warm": (text("72 01 4b 46 7f ff 0e 10 57"), Reading(23.125)),
    "frozen": (text("5e ff 4b 46 7f ff 02 10 b6"), Reading(-10.125)),
    "power-on": (text("50 05 4b 46 7f ff 0c 10 1c"), Reading(85.0, "power_on_reset")),
    "really 85": (text("50 05 4b 46 7f ff 10 10 bd"), Reading(85.0)),
    "starved": (text("ff 07 4b 46 7f ff 0c 10 a6"), Reading(127.9375, "conversion_failed")),
    "held low": (text("00 00 00 00 00 00 00 00 00"), Reading(None, "all_zero")),
    "floating": (text("ff ff ff ff ff ff ff ff ff"), Reading(None, "bad_crc")),
    "kernel says no": (text("72 01 4b 46 7f ff 0e 10 57", "NO"), Reading(None, "bad_crc")),
    "empty": (b"", Reading(None, "empty")),
    "cut": (b"72 01 4b", Reading(None, "garbled")),
}


@pytest.mark.parametrize(("content", "reading"), CASES.values(), ids=CASES)
def test_known_scratchpads(content, reading):
    assert decode("28", content) == reading


@pytest.mark.parametrize("family", ["22", "28", "3b", "42"])
@pytest.mark.parametrize(
    ("raw", "temp_c"), [("90 fc", -55), ("e0 fe", -18), ("ff ff", -0.0625), ("00 00", 0), ("d0 07", 125)]
)
def test_sign_comes_from_the_bytes_and_not_the_kernel(family, raw, temp_c):
    assert decode(family, sealed(f"{raw} 4b 46 7f ff 0c 10")) == Reading(temp_c)


@pytest.mark.parametrize(
    ("pad", "reading"),
    [
        ("32 00 4b 46 ff ff 0b 10", Reading(25.0625)),
        ("db ff 4b 46 ff ff 04 10", Reading(-18.5)),
        ("aa 00 4b 46 ff ff 0c 10", Reading(85.0, "power_on_reset")),
        ("32 00 4b 46 ff ff 0b 00", Reading(None, "garbled")),
    ],
)
def test_family_10_counts_half_degrees_and_a_remainder(pad, reading):
    assert decode("10", sealed(pad)) == reading


def test_no_flipped_bit_passes():
    good = int("72014b467fff0e1057", 16)
    assert {decode("28", text((good ^ 1 << bit).to_bytes(9).hex(" "))).fault for bit in range(72)} == {"bad_crc"}


@given(st.sampled_from(["10", "28"]), st.binary() | st.binary(min_size=8, max_size=8).map(lambda b: sealed(b.hex(" "))))
def test_any_content_gives_a_value_or_a_fault(family, content):
    assert decode(family, content) != Reading(None)
