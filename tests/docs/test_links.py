import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def read_prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)


def read_anchors(page):
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_relative_link_has_a_target():
    broken_links = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "scenes/README.md"]:
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", read_prose(page)):
            relative_path, _, anchor = link.partition("#")
            target = page.parent / relative_path if relative_path else page
            if not target.exists() or (anchor and anchor not in read_anchors(target)):
                broken_links.append(f"{page.name}: {link}")
    assert broken_links == []
