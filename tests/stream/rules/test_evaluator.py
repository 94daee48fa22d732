import random

import numpy as np
import pytest

from rulecast_stream.columns.columns import Columns
from rulecast_stream.rules.document import MAX_POINTS, parse_document
from rulecast_stream.rules.evaluator import Evaluator, MultiEvaluator


def random_condition(chance):
    field = chance.choice("abc")
    if chance.random() < 0.5:
        return {"field": field, "operator": ">", "value": chance.randrange(10)}
    return {
        "field": field,
        "operator": "in",
        "value": chance.sample(range(10), chance.randrange(6)),
    }


def holds(condition, event):
    value, operand = event[condition["field"]], condition["value"]
    return value > operand if condition["operator"] == ">" else value in operand


@pytest.mark.parametrize("rows", [0, 1, 63, 64, 65, 1024, 1025, 2500])
def test_scorecards_evaluated_together_add_up_as_plain_arithmetic_does(rows):
    chance = random.Random(rows)
    events = [{field: chance.randrange(10) for field in "abc"} for _ in range(rows)]
    cards = []
    for most in (1, 3, 100, MAX_POINTS):
        rules = [
            {"points": chance.randint(-most, most), "and": [random_condition(chance)]}
            for _ in range(12)
        ]
        cards.append({"threshold": chance.randint(1, most), "rules": rules})
    evaluator = MultiEvaluator([Evaluator(parse_document({"scorecard": card})) for card in cards])

    results = evaluator.evaluate(
        Columns.from_events(events, ["unused", "c", "b", "a"])
    ).by_document()

    for card, verdicts in zip(cards, results, strict=True):
        matched = [[holds(rule["and"][0], event) for event in events] for rule in card["rules"]]
        assert verdicts.matches.tolist() == matched
        for row in range(rows):
            indexes = [index for index, of_rule in enumerate(matched) if of_rule[row]]
            total = sum(card["rules"][index]["points"] for index in indexes)
            assert verdicts.matched_rules(row) == indexes
            assert verdicts.flagged[row] == (total >= card["threshold"])


def test_no_documents_give_no_verdicts():
    assert MultiEvaluator([]).evaluate(Columns([], 5)).by_document() == []


@pytest.mark.parametrize("count", [1, 32, 33, 64, 65, 256, 257])
def test_many_limits_on_one_field_each_hold_as_they_would_alone(count):
    chance = random.Random(count)
    limits = chance.sample(range(-150, 150), count)
    values = [None, "-", *range(-152, 153), *(each + 0.5 for each in limits)] * 3
    rules = [{"and": [{"field": "a", "operator": ">", "value": each}]} for each in limits]

    columns = Columns.from_events([{"a": value} for value in values], ["a"])
    verdicts = Evaluator(parse_document({"or": rules})).evaluate(columns)

    expected = [
        [value not in (None, "-") and value > limit for value in values] for limit in limits
    ]
    assert verdicts.matches.tolist() == expected


def test_a_search_finds_what_lies_anywhere_in_a_text_and_nothing_beyond_it():
    chance = random.Random(0)
    texts = ["".join(chance.choices("ab", k=chance.randrange(100))) for _ in range(500)]
    needles = ["", "a", "ba", "abbab", "aaaaaaab", *(each[3:40] for each in texts[:20])]
    rules = [{"and": [{"field": "a", "operator": "contains", "value": each}]} for each in needles]

    columns = Columns.from_events([{"a": text} for text in texts], ["a"])
    verdicts = Evaluator(parse_document({"or": rules})).evaluate(columns)

    assert verdicts.matches.tolist() == [[needle in text for text in texts] for needle in needles]


def test_cells_that_share_their_text_are_each_judged_by_their_own_fields_list():
    words = [f"w{number}" for number in range(1500)]
    columns = Columns.from_events([{"a": word} for word in words * 2], ["a", "b"])
    picks = random.Random(0).choices(range(len(words)), k=columns.rows)
    columns.kinds[:], columns.spans[:] = columns.kinds[0], columns.spans[0, picks]
    lists = {"a": words[::2], "b": words[::3]}
    rules = [{"and": [{"field": field, "operator": "in", "value": lists[field]}]} for field in "ab"]

    verdicts = Evaluator(parse_document({"or": rules})).evaluate(columns)

    assert verdicts.matches.tolist() == [[pick % step == 0 for pick in picks] for step in (2, 3)]
    assert verdicts.matches_at(np.arange(5, 3000)).tolist() == verdicts.matches[:, 5:].tolist()
    assert verdicts.rows_matching(1).tolist() == verdicts.matches[1].tolist()
