"""What docs/rules.md and docs/control-topic.md show is true."""

import json
import re

import pytest

from rulecast_stream.columns.request_parts import family_of, punctuation_of, route_of
from rulecast_stream.columns.values import as_length, as_number, as_text, lookup
from rulecast_stream.rules.document import parse_document
from tests.support.deployment import above
from tests.support.manual import ROOT, blocks


def test_the_example_documents_are_valid():
    examples = map(parse_document, blocks("docs/rules.md", "json"))
    assert [len(each.rules) for each in examples] == [1, 4, 1, 3]


def test_the_table_of_values():
    page = (ROOT / "docs/rules.md").read_text("utf-8")
    section = page.partition("## Values")[2].partition("**")[0]
    rows = [line.split("|")[1:-1] for line in section.splitlines() if line.startswith("| `")]
    assert len(rows) > 5
    for written, *cells in rows:
        number, text, length, present = (cell.strip(" `") or None for cell in cells)
        for value in map(json.loads, re.findall("`(.*?)`", written)):
            assert as_number(value) == (number and float(number))
            assert (as_text(value), as_length(value)) == (text, length and int(length))
            assert (lookup({"x": value}, "x") is not None) == (present == "yes")


def test_the_tables_of_urls_and_agents():
    page = (ROOT / "docs/rules.md").read_text("utf-8")

    def rows(header):
        table = page.partition(header)[2].partition("\n\n")[0]
        return [re.findall("`(.*?)`", line) for line in table.splitlines()[2:]]

    urls, agents = rows("| URL | Route"), rows("| User agent |")
    assert urls and urls == [[url, route_of(url), *punctuation_of(url)] for url, *_ in urls]
    assert agents and agents == [[agent, family_of(agent)] for agent, _ in agents]


@pytest.mark.timeout(120)  # The example waits for ever for a change that it misses.
def test_the_example_follows_the_control_topic(site, kafka, caplog):
    names = {}
    exec(blocks("docs/control-topic.md", "python")[0], names)
    site.create_topics().publish(above("ms", 100))
    site.publish(above("ms", 900))
    updates = names["follow"](kafka, site.control_topic)
    flagged = (
        rules and [ms for ms in (500, 950, 2000) if rules.check({"ms": ms})] for rules in updates
    )

    assert next(flagged) == [950, 2000]
    site.publish({"unless": above("ms", 1000)["or"]}, "--operator")
    assert [950] in flagged
    site.send([b"{"], site.control_topic, key=b"rules/default")
    assert next(each for each in flagged if "Keeping the last good" in caplog.text) == [950]
    own = {"id": "ms-high", "and": [{"field": "ms", "operator": "in", "value": [2000]}]}
    exception = {"fields": ["ms"], "and": [{"field": "ms", "operator": "present"}]}
    site.publish({"format": 2, "or": [own], "unless": [exception]}, "--operator")
    assert [2000] in flagged
    site.run("rules", "pause")
    assert None in flagged
    updates.close()
