import orjson
import pytest

from rulecast_stream.core.errors import InvalidDocument
from rulecast_stream.detectors.bands.document import parse_bands

# As format 1 was first written. Every later release must read it.
STORED = orjson.loads("""{
  "format": 1, "series": "traffic", "key": "/checkout", "definition": "0123456789ab",
  "version": "20270101T120000Z-3fa9c1", "start_ms": 1000, "step_ms": 500, "retrain_at_ms": 1500,
  "expected": [10, 12.5], "deviation": [1, 2], "traffic": [10, 12], "lull": 3, "about": {},
  "spans": [{"windows": 1, "plain": 1, "below": 1, "above": 1.5, "floor": 0, "ceiling": 30}]
}""")


def test_a_stored_document_is_read_and_written_back_unchanged():
    bands = parse_bands(STORED)
    assert orjson.loads(bands.to_json()) == STORED
    assert bands.name == "traffic//checkout"
    assert [bands.point_at(ms) for ms in (999, 1000, 1999, 2000)] == [None, 0, 1, None]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (STORED | {"format": 2}, "unknown format 2; this release reads format 1"),
        (STORED | {"expectd": []}, "unknown key 'expectd'; did you mean 'expected'"),
        (STORED | {"deviation": [1]}, "'deviation' has 1 points and 'expected' has 2"),
        (STORED | {"deviation": [1, 0]}, r"deviation\[1\]: should be greater"),
        (STORED | {"expected": [1, "2"]}, r"expected\[1\]: should be a valid number"),
        (STORED | {"expected": [1, float("nan")]}, r"expected\[1\]"),
        (STORED | {"spans": [STORED["spans"][0] | {"windows": 4}]}, "should be of 1 window"),
        (b"[]", "is a JSON object"),
        (b"{", "not valid JSON"),
        (b" " * 2**21, "at most 1,048,576 bytes"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_an_invalid_document_is_refused_in_one_short_line(source, message):
    with pytest.raises(InvalidDocument, match=message) as error:
        parse_bands(source)
    assert len(str(error.value)) < 150
