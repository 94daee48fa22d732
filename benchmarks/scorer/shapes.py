"""Events of awkward shapes: decoding and judging them, against orjson's decoding alone.

No broker is needed. Any Python loop pays at least orjson's time, so far below 1 is a cliff.
"""

import json
import random
import statistics
import time
from functools import partial
from string import ascii_lowercase

import orjson

from rulecast_stream.columns.scanner import Scanner
from rulecast_stream.rules.document import parse_document
from rulecast_stream.rules.evaluator import Evaluator

_EVENTS, _ROUNDS = 1000, 5
_CYRILLIC, _CHINESE = ("".join(map(chr, range(first, first + 32))) for first in (0x430, 0x4E00))
_chance = random.Random(0)


def _words(count: int, letters: str = ascii_lowercase) -> str:
    lengths = (_chance.randint(2, 9) for _ in range(count))
    return " ".join("".join(_chance.choices(letters, k=length)) for length in lengths)


def _numbers(keys, make=lambda: _chance.randrange(10_000)) -> dict:
    return {f"n{key}": make() for key in keys}


def _above(*fields: str, **more) -> list[dict]:
    return [{"field": field, "operator": ">", "value": 1e30} | more for field in fields]


def _python(event: dict, indent: int | None = None) -> bytes:
    return json.dumps(event, indent=indent).encode()


_LENGTH, _ALL = _above("x", of="length"), _above(*(f"x.n{key}" for key in range(20)))
_SEARCHES = [{"field": "x", "operator": "contains", "value": each} for each in ("../", "<script")]

# By name: the value of `x`, which joins eight numbers that rules read; its rules; and the encoder.
_SHAPES = {
    "a long text, searched": (lambda: _words(500), _SEARCHES, orjson.dumps),
    "Cyrillic text": (lambda: _words(100, _CYRILLIC), _LENGTH, orjson.dumps),
    "Chinese text": (lambda: _words(100, _CHINESE), _LENGTH, orjson.dumps),
    "Cyrillic text, all `\\uXXXX`": (lambda: _words(100, _CYRILLIC), _LENGTH, _python),
    "JSON in a string": (
        lambda: json.dumps({key: _words(2) for key in range(40)}),
        _LENGTH,
        orjson.dumps,
    ),
    "an array of 300 integers": (lambda: _chance.sample(range(10**5), 300), _LENGTH, orjson.dumps),
    "an array of 40 objects": (lambda: [_numbers("abc") for _ in range(40)], _LENGTH, orjson.dumps),
    "20 of 500 optional keys": (
        lambda: _numbers(_chance.sample(range(500), 20)),
        _ALL,
        orjson.dumps,
    ),
    "ids as keys": (
        lambda: _numbers(_chance.randbytes(16).hex() for _ in range(20)),
        [],
        orjson.dumps,
    ),
    "indented": (lambda: _numbers(range(20)), _ALL, partial(_python, indent=4)),
    "20 floats of 17 digits": (lambda: _numbers(range(20), _chance.random), _ALL, orjson.dumps),
    "20 floats with exponents": (
        lambda: _numbers(range(20), lambda: _chance.random() / 1e7),
        _ALL,
        _python,
    ),
    "an object, tested for presence": (
        lambda: _numbers(range(8)),
        [{"field": "x", "operator": "missing"}],
        orjson.dumps,
    ),
}


def _microseconds(work) -> float:
    started = time.thread_time()
    work()
    return (time.thread_time() - started) / _EVENTS * 1e6


def measure(make, conditions: list[dict], encode) -> str:
    events = [encode(_numbers(range(8)) | {"x": make()}) for _ in range(_EVENTS)]
    conditions = [*_above(*_numbers(range(8))), *conditions]
    evaluator = Evaluator(parse_document({"or": [{"and": [each]} for each in conditions]}))
    scanner = Scanner(evaluator.fields)
    works = (
        lambda: evaluator.evaluate(scanner.scan(events).columns),
        lambda: all(map(orjson.loads, events)),
    )
    rounds = [list(map(_microseconds, works)) for _ in range(_ROUNDS)]
    ours, theirs = map(min, zip(*rounds, strict=True))
    size = statistics.mean(map(len, events)) / 1000
    return f"{size:.1f} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.1f}"


def main() -> None:
    print("| µs per event | kB | Rulecast decodes and judges | orjson decodes | Its ratio |")
    print("|---" + "|--:" * 4 + "|")
    for name, shape in _SHAPES.items():
        print(f"| {name} | {measure(*shape)} |", flush=True)


if __name__ == "__main__":
    main()
