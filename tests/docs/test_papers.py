import re

from tests.docs.pages import ROOT


def test_papers_page_cites_existing_definitions():
    page = (ROOT / "docs" / "papers.md").read_text(encoding="utf-8")
    rows = re.findall(r"\| `(\w+/[\w/.]+)` \|(.*)\|", page)
    assert len(rows) == len(re.findall(r"`\w+/[\w/.]+`", page)) > 0
    for path, names in rows:
        source = (ROOT / path).read_text(encoding="utf-8")
        for name in re.findall(r"`(\w+)`", names):
            assert re.search(rf"^ *((def|class) {name}\b|{name}(:| =))", source, re.MULTILINE), (path, name)
