import json
import os
import pty
import re
import subprocess
import sys

PROGRAM = r"""
import logging, warnings
from rulecast_stream.runtime.logs import start_logging

start_logging(process="scorer", worker=1)
log = logging.getLogger("rulecast_stream.example")
log.info("Model %s is live", "a\nb\x1b[2J")
logging.getLogger("httpx").info("GET with a password")
warnings.warn("from a library")
try:
    1 / 0
except ZeroDivisionError:
    log.exception("It failed")
"""


def test_off_a_terminal_every_line_is_json():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    live, warning, failure = lines = [json.loads(line) for line in done.stderr.splitlines()]
    assert [line["level"] for line in lines] == ["info", "warning", "error"]
    assert {(line["process"], line["worker"]) for line in lines} == {("scorer", 1)}
    assert re.fullmatch(r"[\d-]{10}T[\d:.]+Z", live["time"])
    assert "from a library" in warning["message"]
    assert "ZeroDivisionError" in failure["traceback"]


def test_on_a_terminal_lines_are_readable_and_escape_sequences_are_removed():
    ours, theirs = pty.openpty()
    subprocess.run([sys.executable, "-c", PROGRAM], stderr=theirs, check=True)
    shown = os.read(ours, 10_000).decode()
    for each in (ours, theirs):
        os.close(each)
    assert re.fullmatch(r"\d\d:\d\d:\d\d Model a.+b.+ is live", shown.splitlines()[0])
    assert "ERROR It failed" in shown
    assert "\x1b" not in shown
    assert "password" not in shown
