import orjson
import pytest

from rulecast_stream.columns.secrets import DEFAULT_SECRETS
from rulecast_stream.rules.document import parse_document
from rulecast_trainer.release.rule_changes import rule_changes
from tests.support.conditions import condition

SLOW = condition("ms", ">", 900)


def changes(old, new):
    documents = (parse_document({"format": 2} | each) for each in (old, new))
    return rule_changes(*documents, DEFAULT_SECRETS)


def words(old, new):
    documents = ({"or": [{"and": rule} for rule in rules]} for rules in (old, new))
    return [(each.kind, each.words) for each in changes(*documents)]


def test_a_rule_that_was_only_renamed_or_moved_is_unchanged():
    first, second = [SLOW, condition("s", "in", [1, 2])], [condition("s", "in", [2, 1]), SLOW]
    assert changes({"or": [{"id": "a", "and": first}]}, {"or": [{"id": "b", "and": second}]}) == []


def test_moved_limits_are_paired_by_the_rest_of_their_rules():
    def rules(*limits):
        return [
            [condition("s", "in", [status]), condition("n", ">", limit)] for status, limit in limits
        ]

    assert words(rules((402, 400), (500, 9)), rules((500, 8), (402, 450))) == [
        ("changed", "s is 402 and n is above 450 (was 400)"),
        ("changed", "s is 500 and n is above 8 (was 9)"),
    ]
    assert [kind for kind, _ in words(rules((402, 1)), rules((500, 1)))] == ["added", "removed"]


def test_a_named_list_gives_its_added_and_removed_items():
    def known(*routes):
        routes = [*routes, *(f"/{a}{b}" for a in "abcdefgh" for b in "abcdefg")]
        return [[condition("uri", "not in", routes, of="route", name="known routes")]]

    assert words(known("/old"), known("/new", "/newer")) == [
        (
            "changed",
            'uri\'s route is not one of 58 known routes (added "/new", "/newer"; removed "/old")',
        )
    ]


def test_rules_of_one_shape_are_paired_by_their_limits_or_their_names():
    def rules(*extra, slow=9):
        return [
            [condition("uri", "in", [route, *extra], of="route", name=name), condition("s", ">", n)]
            for route, name, n in (("/a", "fast", 1), ("/b", "fast", 2), ("/c", "slow", slow))
        ] + [[condition("uri", "in", ["/d", *extra], of="route"), condition("s", ">", slow + 1)]]

    assert [kind for kind, _ in words(rules(), rules("/new", slow=20))] == ["changed"] * 4


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"topics": ["web"]}, "web (was all)"),
        ({"where": [SLOW]}, "ms is above 900 (was: any event)"),
        ({"threshold": 9}, "9 points (was 5)"),
        ({"points": 4}, "ms is above 900 (+4 points; was +3 points)"),
        (
            {"and": [condition("n", "missing")]},
            "n is missing (+3 points) (was: ms is above 900 (+3 points))",
        ),
    ],
)
def test_whatever_else_decides_a_verdict_is_a_change(change, expected):
    def document(threshold=5, points=3, **more):
        rule = {"id": "a", "and": more.pop("and", [SLOW]), "points": points}
        return {"scorecard": {"threshold": threshold, "rules": [rule]}} | more

    assert [each.words for each in changes(document(), document(**change))] == [expected]


def test_no_form_of_a_change_holds_a_secret():
    def document(number):
        conditions = [
            condition("password", "in", ["hunter0", f"hunter{number}"]),
            condition("url", "in", ["/", f"/?token=hunter{number}", f"hunter{number}@example.com"]),
        ]
        return {"where": conditions, "or": [{"and": conditions}]}

    found = changes(document(1), document(2))
    assert [each.kind for each in found] == ["changed", "changed"]
    assert b"hunter" not in orjson.dumps(found)
