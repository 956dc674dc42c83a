from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_agent.devices.framer import MAX_LINE_BYTES, Framer, Line


def frame(chunks, mid_line=False):
    framer = Framer(5, mid_line)
    return [line for chunk in chunks for line in framer.feed(chunk, 0)]


def every_split(stream):
    for cuts in product((b"", b"|"), repeat=len(stream)):
        yield b"".join(bytes([byte]) + cut for byte, cut in zip(stream, cuts, strict=True)).split(b"|")


@pytest.mark.parametrize(("mid_line", "first"), [(False, [b".5"]), (True, [])])
def test_every_split_gives_the_same_whole_lines(mid_line, first):
    for chunks in every_split(b".5\r\n12\r3\n\n4\n2"):
        assert frame(chunks, mid_line) == [Line(text) for text in (*first, b"12", b"3", b"4")]


@pytest.mark.parametrize("size", [1, 100, MAX_LINE_BYTES, 10 * MAX_LINE_BYTES])
def test_an_endless_line_is_dropped_with_its_tail(size):
    stream = b"7" * (3 * MAX_LINE_BYTES) + b"\n8\n"
    chunks = [stream[start : start + size] for start in range(0, len(stream), size)]
    assert frame(chunks) == [Line(b"", "line_too_long"), Line(b"8")]


def test_the_deadline_covers_the_whole_line_however_it_trickles():
    framer = Framer(5, mid_line=False)
    lines = [line for now_s, byte in enumerate(b"123456789\n42\n") for line in framer.feed(bytes([byte]), now_s)]
    assert lines == [Line(b"", "fragment"), Line(b"42")]


def test_a_long_silence_between_lines_costs_nothing():
    framer = Framer(5, mid_line=False)
    assert framer.feed(b"1\r", 0) + framer.feed(b"\n2", 600) + framer.feed(b"3\r", 601) == [Line(b"1"), Line(b"23")]


@given(st.lists(st.binary(max_size=8) | st.sampled_from([b"\r", b"\n"])))
def test_lines_are_exactly_the_terminated_ones(chunks):
    ended = b"".join(chunks).replace(b"\r", b"\n").split(b"\n")[:-1]
    assert frame(chunks) == [Line(text) for text in ended if text]
