import subprocess
import sys

from rulecast_stream.columns.columns import Columns
from rulecast_stream.windows.dimensions import ABSENT
from rulecast_stream.windows.text_codes import code_of, codes_of


def test_a_code_is_the_siphash_that_python_has():
    texts = ["é/login?" * 40, *("abcdefghijklmnopqrstuvwxyz"[:size] for size in range(1, 26))]
    program = f"print([hash(text.encode()) % 2**63 for text in {texts!a}])"
    printed = subprocess.check_output([sys.executable, "-c", program], env={"PYTHONHASHSEED": "0"})
    assert printed.decode().strip() == str([code_of(text) for text in texts])


def test_a_number_has_the_code_of_its_text():
    columns = Columns.from_events([{"a": each} for each in (42, 42.0, "42", True, None, [])], ["a"])
    assert codes_of(columns).tolist() == [*[code_of("42")] * 3, code_of("true"), ABSENT, ABSENT]
