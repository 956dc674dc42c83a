from math import isfinite

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_agent.core.channel import Channel, Reading
from edge_agent.devices.fields import Field, decode_line

A, B = Field(Channel("a"), (-127,)), Field(Channel("b"), (-9999,), scale=0.001, offset=1)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (b"", "empty"),
        (b"-127.00", "sentinel"),
        (b"NaN", "not_finite"),
        (b"-inf", "not_finite"),
        (b"1e999", "not_finite"),
        (b"1_0", "garbled"),
        (b"2\xff3", "garbled"),
        (b"1 2", "garbled"),
    ],
)
def test_a_bad_field_costs_only_itself(text, fault):
    assert decode_line(text + b", +1234 ", [A, B], b",") == {"a": Reading(None, fault), "b": Reading(2.234)}


def test_sentinels_are_per_channel_and_come_before_the_scale():
    assert decode_line(b"-9999,-9999", [A, B], b",") == {"a": Reading(-9999), "b": Reading(None, "sentinel")}


@pytest.mark.parametrize(("line", "why"), [(b"1", "field_count"), (b"1,2,3", "field_count"), (b"temp,cond", "garbled")])
def test_lines_that_are_not_samples(line, why):
    assert decode_line(line, [A, B], b",") == why


def test_runs_of_spaces_and_ignored_fields():
    assert decode_line(b"  12:00:01   -.5 ", [None, A], b" ") == {"a": Reading(-0.5)}


@given(st.floats(-1e6, 1e6).map(lambda number: f"{number:.6f}"))
def test_a_printed_number_comes_back_exactly(text):
    assert Field(Channel("a")).decode(text.encode()) == Reading(float(text))


@given(st.binary() | st.text("0123456789+-.eE naif").map(str.encode))
def test_any_field_gives_a_finite_value_or_a_fault(text):
    value, fault = B.decode(text)
    assert value is None if fault else isfinite(value)
