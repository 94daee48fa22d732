"""Exports of trained rules on real events: do they give the scorer's verdicts, and how fast?

    python -m benchmarks.exports DATA_FOLDER            the timing table; about two minutes
    python -m benchmarks.exports DATA_FOLDER --agree    every file in every target; about five

DATA_FOLDER holds events/NAME.jsonl.gz. Any verdict that differs from the scorer's ends the run
with status 1, in both modes.
"""

import argparse
import gzip
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

import rulecast
from benchmarks.datasets import print_head, print_row
from benchmarks.export_targets.engines import Engine, start_engine
from benchmarks.export_targets.programs import Job, run_jobs
from rulecast_stream.columns.arrow.rows import PathFilter
from rulecast_stream.columns.scanner import Scanner
from rulecast_stream.export.programs import LANGUAGES
from rulecast_stream.export.sql.dialects import DIALECTS
from rulecast_stream.export.sql.expression import write_sql
from rulecast_stream.export.sql.schema_inference import infer_schema
from rulecast_stream.rules.document import Document
from rulecast_stream.rules.evaluator import Evaluator

FORMS = ("default", "dnf", "scorecard")
TIMED_FORMS = {"apache_access": ("default",), "nsl_kdd_train20": ("dnf", "scorecard")}
LABELS = ("label", "label_name")


class Trial(NamedTuple):
    name: str
    document: Document
    events: Path
    table: Path
    expected: list[bool]


class Outcome(NamedTuple):
    differing: int
    nanoseconds: float


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, metavar="DATA_FOLDER")
    parser.add_argument("--agree", action="store_true", help="compare verdicts on every file")
    parser.add_argument("--targets", nargs="+", default=[*LANGUAGES, *DIALECTS], metavar="NAME")
    parser.add_argument("--rules", type=Path, metavar="FOLDER", help="keep trained rules here")
    arguments = parser.parse_args()
    timed = not arguments.agree
    forms = {
        file: TIMED_FORMS.get(file.name.partition(".")[0], ()) if timed else FORMS
        for file in sorted((arguments.folder / "events").glob("*.jsonl.gz"))
    }
    if not any(forms.values()):
        sys.exit(f"{arguments.folder} has no events/NAME.jsonl.gz for {' or '.join(TIMED_FORMS)}")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        rules_folder = arguments.rules or scratch
        trials = [
            trial for each in forms.items() for trial in _trials(*each, rules_folder, scratch)
        ]
        print_head("ns per event" if timed else "differing verdicts", *(t.name for t in trials))
        print_row(["events", *(f"{len(each.expected):,}" for each in trials)])
        print_row(["flagged", *(f"{sum(each.expected):,}" for each in trials)])
        print_row(["conditions", *(f"{len([*each.document.conditions]):,}" for each in trials)])
        differing = 0
        for target in arguments.targets:
            run = _in_engine if target in DIALECTS else _in_language
            outcomes = list(run(target, trials, scratch / target, timed))
            figures = (each.nanoseconds if timed else each.differing for each in outcomes)
            print_row([target, *(f"{figure:,.0f}" for figure in figures)])
            differing += sum(each.differing for each in outcomes)
    if differing:
        sys.exit(f"{differing:,} verdicts differ from the scorer's")


def _trials(file: Path, forms: Sequence[str], rules_folder: Path, scratch: Path) -> Iterator[Trial]:
    name = file.name.partition(".")[0]
    messages = gzip.decompress(file.read_bytes()).splitlines()
    (events := scratch / f"{name}.jsonl").write_bytes(b"\n".join(messages))
    decoded = [orjson.loads(message) for message in messages]
    for form in forms:
        rules = rules_folder / f"{name}-{form}.json"
        if not rules.exists():
            labels = [label for label in LABELS if label in decoded[0]]
            chosen = None if form == "default" else form
            trained = rulecast.train(file, alert_rate=0.01, form=chosen, exclude=labels)
            rules_folder.mkdir(parents=True, exist_ok=True)
            rules.write_text(trained.to_json(), encoding="utf-8")
        document = rulecast.load(rules).document
        columns = Scanner(document.fields).scan(messages).columns
        expected = Evaluator(document).evaluate(columns).flagged.tolist()
        wanted = PathFilter(document.fields)
        rows = [
            (_prune(event, "", wanted) or {}) | {"row_no": n} for n, event in enumerate(decoded)
        ]
        table = scratch / f"{name}-{form}.parquet"
        pq.write_table(pa.Table.from_struct_array(pa.array(rows)), table)
        yield Trial(f"{name} {form}", document, events, table, expected)


def _prune(value: object, prefix: str, wanted: PathFilter) -> object:
    """What the rules read, still nested. Parquet cannot store an empty object."""
    if isinstance(value, list):
        return [orjson.dumps(item).decode() for item in value]
    if not isinstance(value, dict):
        return value
    paths = ((key, prefix + key) for key in value)
    members = {key: _prune(value[key], f"{path}.", wanted) for key, path in paths if path in wanted}
    return {key: item for key, item in members.items() if item is not None} or None


def _in_language(
    language: str, trials: Sequence[Trial], folder: Path, timed: bool
) -> Iterator[Outcome]:
    jobs = [Job(trial.document, trial.events) for trial in trials]
    results = run_jobs(language, jobs, folder, seconds=1 if timed else 0)
    for trial, result in zip(trials, results, strict=True):
        yield Outcome(
            _count_differing(trial, [bool(ids) for ids in result.ids]), result.nanoseconds
        )


def _in_engine(
    dialect: str, trials: Sequence[Trial], folder: Path, timed: bool
) -> Iterator[Outcome]:
    folder.mkdir()
    with start_engine(dialect, for_timing=timed) as engine:
        for trial in trials:
            columns = infer_schema(str(trial.table), trial.document)
            expression = write_sql(trial.document, DIALECTS[dialect], columns)
            engine.load(trial.table)
            differing = _count_differing(trial, engine.verdicts([expression])[0])
            yield Outcome(differing, _row_cost(engine, expression, trial, folder) if timed else 0)


def _row_cost(engine: Engine, expression: str, trial: Trial, folder: Path) -> float:
    """CPU nanoseconds for each row of a query, reading and planning included."""
    table = pa.concat_tables([pq.read_table(trial.table)] * 4)
    pq.write_table(table, path := folder / trial.table.name)
    engine.load(path)
    times = []
    for _ in range(2):
        started = engine.cpu_seconds()
        engine.query(f"SELECT count(*) FROM events WHERE {expression}")
        times.append(engine.cpu_seconds() - started)
    return min(times) / len(table) * 1e9


def _count_differing(trial: Trial, verdicts: Sequence[bool | None]) -> int:
    return sum(found is not wanted for found, wanted in zip(verdicts, trial.expected, strict=True))


if __name__ == "__main__":
    main()
