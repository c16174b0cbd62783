"""The documentation covers every status reason, and its links lead somewhere."""

import re
from collections import Counter
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

from vdi_operator.policy.problem import Reason
from vdi_operator.restic.errors import Fault

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def parse(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def anchors_of(page):
    """The anchors that GitHub gives a page's headings. It numbers a repeated heading from the second on."""
    tokens, seen, anchors = parse(page), Counter(), set()
    for opening, heading in pairwise(tokens):
        if opening.type == "heading_open":
            text = "".join(part.content for part in heading.children)
            slug = re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")
            anchors.add(f"{slug}-{seen[slug]}" if seen[slug] else slug)
            seen[slug] += 1
    return anchors


def relative_links_of(page):
    """Each link or image that stays in the repository, as its text, the file it names and its anchor."""
    for block in parse(page):
        for token in block.children or ():
            link = token.attrs.get("href") or token.attrs.get("src")
            if link and not (url := urlsplit(link)).scheme:
                target = (page.parent / unquote(url.path)).resolve() if url.path else page
                yield link, target, unquote(url.fragment)


def broken_links_of(page):
    return [
        link
        for link, target, anchor in relative_links_of(page)
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors_of(target))
    ]


def test_every_reason_is_explained():
    page = (ROOT / "docs/troubleshooting.md").read_text()
    missing = [reason for reason in Reason if f"`{reason}`" not in page]
    assert missing == [], "Add a row for each of these to docs/troubleshooting.md."


def test_every_failure_of_a_backup_is_explained():
    page = (ROOT / "docs/backups.md").read_text()
    assert [fault for fault in Fault if f"`{fault}`" not in page] == []


def test_every_relative_link_and_anchor_resolves():
    assert [f"{page.relative_to(ROOT)}: {link}" for page in PAGES for link in broken_links_of(page)] == []


def test_the_link_check_finds_missing_files_images_and_headings(tmp_path):
    (tmp_path / "other.md").write_text("# The `vdi` user's page\n## Twice\n## Twice\n```sh\n# comment\n```\n")
    good = ["other.md", "other.md#the-vdi-users-page", "other.md#twice-1", "#here", "https://example.com/a"]
    bad = ["gone.md", "other.md#comment", "other.md#twice-2", "#elsewhere"]
    page = tmp_path / "page.md"
    page.write_text("# Here\n" + "".join(f"[text]({link})\n" for link in good + bad) + "![text](gone.png)")

    assert broken_links_of(page) == [*bad, "gone.png"]


def test_the_readme_links_to_every_page():
    readme = ROOT / "README.md"
    linked = {target for _, target, _ in relative_links_of(readme)}
    assert [page.name for page in PAGES if page != readme and page.resolve() not in linked] == []


def test_every_page_that_the_source_or_the_chart_names_exists():
    folders = ("benchmarks", "charts", "config", "images", "operator", "scripts", "tests")
    suffixes = {".py", ".yaml", ".json", ".txt", ".tpl", ".sh", ".js", ".html"}
    files = [
        path
        for folder in folders
        for path in (ROOT / folder).rglob("*")
        if path.suffix in suffixes or path.name == "Dockerfile"
    ]
    named = {
        (str(path.relative_to(ROOT)), page)
        for path in files
        for page in re.findall(r"(?<![\w/])docs/[\w/-]+\.md", path.read_text())
    }
    assert named
    assert sorted((path, page) for path, page in named if not (ROOT / page).exists()) == []
