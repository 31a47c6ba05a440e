import re
import tomllib
from pathlib import Path

import pytest

from lmlang.cli.reference import reference
from lmlang.store.sql import bundled_queries
from lmlang.store.tables import CATALOGUE, TABLES

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("store/*.md")), *sorted(ROOT.glob("docs/*.md"))]


def test_the_command_reference_is_current():
    assert (ROOT / "docs/commands.md").read_text() == reference(), "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_table_is_documented():
    text = (ROOT / "store/tables.md").read_text()
    assert [name for name in TABLES | CATALOGUE if f"| `{name}` |" not in text] == []


def test_every_package_is_shipped():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {
        ".".join(path.parent.relative_to(ROOT).parts) for path in ROOT.glob("lmlang/**/__init__.py")
    }
    assert set(listed) == found | {"lmlang.recipes", "lmlang.queries"}


def test_the_cookbook_lists_every_bundled_query():
    table = (ROOT / "docs/sql.md").read_text().partition("|---|---|\n")[2]
    assert table.splitlines() == [
        f"| [`{name}`](../store/queries/{name}.sql) | {text.splitlines()[0][3:]} |"
        for name, text in sorted(bundled_queries().items())
    ]
