import numpy as np
import pyarrow as pa

from rulecast_stream.windows.text_table import TextTable


def table_of(codes):
    return TextTable(np.array(codes), pa.array(map(str, codes), pa.large_string()))


def test_large_tables_act_as_one_before_and_after_they_are_merged():
    parts = [table_of(range(0, 30_000, step)) for step in (2, 3, 5)]
    table = TextTable.merge([TextTable.merge(parts[:2]), parts[2], parts[0]])
    expected = [code for code in range(30_000) if 0 in (code % 2, code % 3, code % 5)]

    assert table.most_bytes == sum(part.most_bytes for part in parts)
    for _ in range(2):
        assert table.only(np.array([9, 7, 25, 6, 9, -1])).texts.to_pylist() == ["6", "9", "25"]
        assert [code for code in range(2000) if table.get(code) == str(code)] == expected[:1466]
    assert table.most_bytes < sum(part.most_bytes for part in parts)
    assert table.codes.tolist() == expected
