"""Fuzzing the machine code that ships, which has no bounds checks, against guard pages.

`python -m tests.support.guard_pages SECONDS [FIRST_SEED]`. Each array that a kernel is given, input
or output, is copied so that it ends (or starts) at a page that cannot be read or written. One byte
too far is a crash, and `.cache/unchecked-kernels/last-seed` then holds the seed.
"""

import ctypes
import faulthandler
import json
import mmap
import os
import random
import resource
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

if __name__ == "__main__":  # Numba reads these as it is imported.
    os.environ |= {"NUMBA_BOUNDSCHECK": "0", "NUMBA_CACHE_DIR": ".cache/unchecked-kernels"}

import numba
import numpy as np
import orjson
from numba.core.dispatcher import Dispatcher

from rulecast_stream.archive.column_names import field_name
from rulecast_stream.archive.format import RESERVED
from rulecast_stream.columns.columns import Columns
from rulecast_stream.columns.events import parse_event
from rulecast_stream.columns.scanner import Scanner
from rulecast_stream.columns.secrets import DEFAULT_SECRETS
from rulecast_stream.columns.values import as_text, flatten, lookup
from rulecast_stream.core.errors import InvalidEvent
from rulecast_stream.rules.document import parse_document
from rulecast_stream.rules.evaluator import Evaluator
from tests.support import json_cases, request_cases

CACHE = Path(__file__).parents[2] / ".cache" / "unchecked-kernels"

_PROT_NONE = 0
_mprotect = ctypes.CDLL(None, use_errno=True).mprotect
_mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int

# Mostly small, since only a batch's first and last messages lie beside a guard page.
_BATCH_SIZES = 1, 1, 2, 40
_TEXT_PREDICATES = {
    "starts with": str.startswith,
    "contains": str.__contains__,
    "in": lambda text, listed: text in listed,
}


def guarded_copy(array, at_end):
    """A copy between two guard pages, which touches the one after it or the one before it."""
    assert array.flags.c_contiguous, "a copy would have another layout, and so another kernel"
    page = mmap.PAGESIZE
    end = page + -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, end + page), np.uint8)
    for offset in (0, end):
        if _mprotect(memory.ctypes.data + offset, page, _PROT_NONE):
            raise OSError(ctypes.get_errno(), "mprotect failed")
    start = end - array.nbytes if at_end else page
    copy = np.ndarray(array.shape, array.dtype, memory, start)
    copy[...] = array
    copy.flags.writeable = array.flags.writeable
    return copy


class KernelGuard:
    """Makes every kernel that is imported so far run on guarded copies of its arrays."""

    def __init__(self):
        assert not numba.config.BOUNDSCHECK
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        faulthandler.enable()
        self.at_end = True
        self.calls = Counter()
        for module in [each for name, each in sys.modules.items() if name.startswith("rulecast_")]:
            for name, value in list(vars(module).items()):
                if isinstance(value, Dispatcher) and value.targetoptions.get("nogil"):
                    setattr(module, name, self._wrap(value))

    def _wrap(self, kernel):
        def guarded(*arguments):
            self.calls[kernel.__name__] += 1
            copies = []
            result = kernel(*(self._copy(each, copies) for each in arguments))
            for array, copy in copies:
                if array.flags.writeable:
                    array[...] = copy
            return result

        return guarded

    def _copy(self, value, copies):
        if isinstance(value, tuple):
            return type(value)(*(self._copy(each, copies) for each in value))
        if not isinstance(value, np.ndarray):
            return value
        copies.append((value, copy := guarded_copy(value, self.at_end)))
        return copy


def check_text_predicates(seed, messages, events):
    """Needles are cut from the events' own strings, so that some match."""
    rng = json_cases.JsonGenerator(seed).rng
    conditions = []
    for event in events[-3:]:
        for field, value in flatten(event).items():
            if field in json_cases.FIELDS and (text := as_text(value)):
                start = rng.choice([0, rng.randrange(len(text))])
                needle = text[start : start + rng.choice([1, 8, 33, 100])] + rng.choice(["", "x"])
                operator = rng.choice(list(_TEXT_PREDICATES))
                operand = [needle, text[:100]] if operator == "in" else needle
                conditions.append({"field": field, "operator": operator, "value": operand})
    if not conditions:
        return
    rules = [{"id": f"r{number}", "and": [each]} for number, each in enumerate(conditions)]
    document = parse_document({"or": rules})
    verdicts = Evaluator(document).evaluate(Scanner(document.fields).scan(messages).columns)
    for row, event in enumerate(events):
        expected = [
            number
            for number, each in enumerate(conditions)
            if (text := as_text(lookup(event, each["field"]))) is not None
            and _TEXT_PREDICATES[each["operator"]](text, each["value"])
        ]
        assert verdicts.matched_rules(row) == expected, (seed, conditions, messages[row])


def check_request_conditions(seed, size):
    rng = random.Random(seed)
    texts = [request_cases.random_text(rng) for _ in range(size)]
    conditions = [request_cases.random_request_condition(rng, "x", texts) for _ in range(3)]
    document = parse_document({"format": 2, "or": [{"and": [each]} for each in conditions]})
    verdicts = Evaluator(document).evaluate(Columns.from_events([{"x": t} for t in texts], ["x"]))
    expected = [list(map(request_cases.predicate_of(each), texts)) for each in conditions]
    assert verdicts.matches.tolist() == expected, (seed, conditions, texts)


def check_archive(seed, messages):
    """Each field of each event is in its column, or else in `rulecast_rest`."""
    [(_, columns, _)] = json_cases.archive_rows([messages])
    for row, message in enumerate(messages):
        archived = {field_name(n): cells[row] for n, cells in columns.items() if n not in RESERVED}
        archived = flatten(archived) | (columns["rulecast_rest"][row] or {})
        written = DEFAULT_SECRETS.mask_value(flatten(json.loads(message)), "")
        assert archived == written, (seed, message)


def check_seed(seed, guard):
    """Returns how many messages it tried."""
    writer = json_cases.JsonGenerator(seed, json_cases.SECRETS)
    guard.at_end = writer.rng.random() < 0.75
    size = writer.rng.choice(_BATCH_SIZES)
    valid = []
    for message in json_cases.archivable_messages(writer, size):
        with suppress(InvalidEvent):
            valid.append((message, parse_event(message)))
    with json_cases.using_parser(writer.rng.choice(["fast", "fast", "fast", "orjson"])):
        json_cases.check_batch(seed, size)
        if valid:
            messages, events = map(list, zip(*valid, strict=True))
            check_text_predicates(seed, messages, events)
            check_archive(seed, messages)
    check_request_conditions(seed, size)
    return size + len(valid)


def fuzz(first_seed, seconds=float("inf"), seeds=sys.maxsize):
    guard, messages = KernelGuard(), 0
    CACHE.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + seconds
    for seed in range(first_seed, first_seed + seeds):
        (CACHE / "last-seed").write_text(f"{seed}\n")
        messages += check_seed(seed, guard)
        if time.monotonic() > deadline:
            break
    print(f"{messages:,} messages from seeds {first_seed} to {seed}; no crash, and all agree")
    print("Kernel calls:", orjson.dumps(guard.calls).decode())


if __name__ == "__main__":
    fuzz(int(sys.argv[2]) if sys.argv[2:] else int(time.time()) * 10**6, float(sys.argv[1]))
