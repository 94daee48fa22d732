"""The docs agree with the product."""

import re

import pytest

from rulecast_stream.config.loading import load_settings
from rulecast_stream.config.settings import Settings
from rulecast_stream.config.training import ModelSettings
from rulecast_stream.config.types import Section
from tests.support.manual import ROOT, blocks

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def test_the_documented_settings_are_valid_and_complete(tmp_path):
    for example in blocks("docs/configuration.md", "toml"):
        (tmp_path / "rulecast.toml").write_text(example)
        load_settings(tmp_path / "rulecast.toml", {})

    def names(section, prefix=""):
        for name, field in section.model_fields.items():
            if isinstance(field.default, Section):
                yield from names(type(field.default), f"{prefix}{name}.")
            else:
                yield prefix + name

    manual = "".join(
        (ROOT / f"docs/{page}.md").read_text() for page in ("configuration", "training")
    )
    undocumented = [
        name
        for name in (*names(Settings), *names(ModelSettings))
        if not re.search(rf"`\[?{re.escape(name)}(\.NAME)?\]?`", manual)
    ]
    assert undocumented == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"`[^`\n]+`", "", page.read_text())
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            slugs = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in slugs, f"{target}#{anchor}"
