"""Each exported program, run by its own toolchain, gives the scorer's verdicts."""

import json
import re
import subprocess
import sys
from random import Random

import pytest

from benchmarks.export_targets import Unavailable
from benchmarks.export_targets.programs import Job, find_tool, run_jobs
from rulecast_stream.export.programs import LANGUAGES, write_program
from rulecast_stream.rules.document import MAX_RULE_CONDITIONS, parse_document
from tests.stream.export import request_documents as requests
from tests.support import rule_cases
from tests.support.rule_cases import Case, scorers_ids

KEYS = ["a", "b", "c", "a.b", "b.c", "a.b.c", "", "é\n\"'\\*/", "A", "9", "class"]
FIELDS = [*filter(None, KEYS), "a.", ".a", "c.a", "a.a.b.c"]
STRINGS = [*rule_cases.STRINGS, "\0", "a\x7f\x85\ufeff"]


def scored_case(name, document, events):
    messages = [json.dumps(event).encode() for event in events]
    return Case(name, document, messages, scorers_ids(document, messages))


def random_cases():
    random = Random(7)
    events = [rule_cases.random_event(random, KEYS, STRINGS) for _ in range(400)]
    for number in range(16):
        document = rule_cases.random_document(random, FIELDS, 5 * number + 1, STRINGS)
        yield scored_case(f"random {number}", document, events)
    for number in range(8):
        document = rule_cases.random_document(random, FIELDS, 3 * number + 2, STRINGS)
        document = rule_cases.with_random_exceptions(random, document, FIELDS, STRINGS)
        yield scored_case(f"random exceptions {number}", document, events)


def large_cases():
    """Each exceeds one of Java's limits: on a method, on a string, on a list's initializer."""
    random = Random(8)
    fields = [f"f{number}" for number in range(450)]
    events = [{field: random.random() for field in fields} for _ in range(20)]

    def above(field, limit):
        return {"field": field, "operator": ">", "value": limit}

    rules = [
        {"points": 1, "and": [above(random.choice(fields), random.random()) for _ in range(2)]}
        for _ in range(1500)
    ]
    longest = [above(fields[n % 450], n / 1e5) for n in range(MAX_RULE_CONDITIONS)]
    written = {"or": [{"and": longest}], "scorecard": {"threshold": 375, "rules": rules}}
    yield scored_case("large scorecard", parse_document(written), events)

    names = [{"fields": [fields[n % 450]], "rules": [f"gone-{n}"]} for n in range(500)]
    unless = [each | {"and": [above(random.choice(fields), 0.99)]} for each in names]
    written = {"format": 2, "or": [{"and": longest}, {"and": [above("f0", 0.5)]}], "unless": unless}
    yield scored_case("most exceptions", parse_document(written), events)

    items, long_text = [f"{number},|\n" for number in range(20_000)] + [""], "😀" * 12_000
    conditions = [
        {"field": "x", "operator": "in", "value": items},
        {"field": "x", "operator": "contains", "value": long_text},
    ]
    events = [{"x": text} for text in (items[-2], "", "19999", long_text, long_text[1:])]
    conditions.append({"field": "array", "operator": "in", "value": list(range(9))})  # ArrayList
    yield scored_case(
        "large list", parse_document({"or": [{"and": [c]} for c in conditions]}), events
    )


def request_cases():
    def case(name, conditions, values):
        return scored_case(name, requests.document_of(conditions), [{"x": x} for x in values])

    texts = requests.random_texts(1500)
    yield case("every reading", requests.exact_conditions(texts), texts + requests.LONG_TEXTS)
    yield case("long lists", *requests.long_lists())
    values = [*texts[:300], None, 17, True, ["/"], {}]
    conditions = requests.random_conditions(texts[:300], 150)
    yield case("many conditions", conditions, values)
    # Each alone needs other helpers, and may lack none.
    kinds = {(each.get("of"), each["operator"]): each for each in conditions}
    for kind, condition in kinds.items():
        yield case(f"only {kind}", [condition], values)


@pytest.fixture(scope="module")
def cases():
    return {
        "conformance": rule_cases.conformance_cases(),
        "random": list(random_cases()),
        "large": list(large_cases()),
        "requests": list(request_cases()),
    }


@pytest.fixture(scope="module", params=LANGUAGES)
def results(request, cases, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    all_cases = [case for kind in cases.values() for case in kind]
    jobs = []
    for number, case in enumerate(all_cases):
        (events := folder / f"events{number}.jsonl").write_bytes(b"\n".join(case.messages))
        jobs.append(Job(case.document, events, case.time_ms))
    try:
        found = run_jobs(request.param, jobs, folder)
    except Unavailable as error:
        pytest.skip(str(error))
    return {case.name: result.ids for case, result in zip(all_cases, found, strict=True)}


@pytest.mark.parametrize("kind", ["conformance", "random", "large", "requests"])
def test_an_export_names_the_rules_that_the_scorer_does(results, cases, kind):
    wrong = [
        (case.name, message[:200], found[:9], expected[:9])
        for case in cases[kind]
        for message, found, expected in zip(
            case.messages, results[case.name], case.expected, strict=True
        )
        if found != expected
    ]
    assert wrong[:5] == []
    flagged = [bool(ids) for case in cases[kind] for ids in case.expected]
    assert 0.2 < sum(flagged) / len(flagged) < 0.9


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_program_holds_no_control_or_bidirectional_character(cases, language):
    for case in cases["conformance"] + cases["random"] + cases["requests"]:
        source = write_program(case.document, language)
        assert re.sub(r"\n\t*", "", source).isprintable(), case.name


@pytest.mark.parametrize(
    "name", ["empty and long lists", "a limited exception expires", "many conditions"]
)
def test_the_go_passes_gofmt_and_go_vet(cases, name, tmp_path):
    case = next(each for each in cases["conformance"] + cases["requests"] if each.name == name)
    (tmp_path / "rules.go").write_text(write_program(case.document, "go"))
    (tmp_path / "go.mod").write_text("module rules\n\ngo 1.21\n")
    try:
        commands = [[find_tool("gofmt"), "-d", "."], [find_tool("go"), "vet", "-trimpath", "."]]
    except Unavailable as error:
        pytest.skip(str(error))
    for command in commands:
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.parametrize("language", LANGUAGES)
def test_the_first_line_names_the_model_and_version(language):
    document = parse_document({"model": "checkout", "version": "v-7", "or": []})
    assert "model checkout, version v-7" in write_program(document, language).split("\n")[0]


def test_the_python_has_no_undefined_name_or_unused_import(cases, tmp_path):
    documents = [parse_document({"or": []}), *(case.document for case in cases["conformance"])]
    for number, document in enumerate(documents):
        (tmp_path / f"rules{number}.py").write_text(write_program(document, "python"))
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--select=F", "--quiet"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_program_parses_a_field_once_and_has_only_the_helpers_that_it_needs(language):
    route = {"field": "x", "of": "route", "operator": "in", "value": ["/a/*", "punctuation(x)"]}
    conditions = [route, route | {"ignore_case": True}, route | {"or_missing": True}]
    source = write_program(requests.document_of(conditions), language)
    assert len(re.findall(r"\broute\(event", source)) == 1
    code = source.replace('"punctuation(x)"', "")
    assert re.findall(r"\b(?:punctuation|family|address|present)\(", code) == []
