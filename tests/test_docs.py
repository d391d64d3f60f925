import re
from pathlib import Path

import pyro
import pytest

import pyro_dg
from models import graphs
from pyro_dg.datasets.named import NAMED
from pyro_dg.datasets.reading import data_settings
from pyro_dg.runs.settings import TrainingSettings
from pyro_dg.zoo import BUILT_IN, METHODS

ROOT = Path(__file__).parents[1]
PATTERNS = ("*.md", "docs/**/*.md", "models/*.md", "guides/*.md", "datasets/*.md")
PAGES = {
    str(page.relative_to(ROOT)): page.read_text(encoding="utf-8")
    for pattern in PATTERNS
    for page in sorted(ROOT.glob(pattern))
}
BUILT_IN_METHODS = {name: method for name, method in METHODS.items() if name in BUILT_IN}


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if blocks(text, "python")])
def test_python_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace, registered = {"__name__": "__main__"}, set(METHODS)
    with pyro.get_param_store().scope():
        for block in blocks(PAGES[page], "python"):
            exec(compile(block, page, "exec"), namespace)
    for name in set(METHODS) - registered:
        del METHODS[name]


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), f"{target}#{anchor}"


def test_every_method_and_data_set_has_a_card():
    assert [name for name in BUILT_IN_METHODS if f"models/{name}.md" not in PAGES] == []
    assert [name for name in NAMED if f"datasets/{name}.md" not in PAGES] == []


def test_each_card_has_the_graph_that_its_code_gives():
    drawn = graphs.graphs()
    stale = [name for name, block in drawn.items() if block not in PAGES[f"models/{name}.md"]]
    assert stale == [], "Run python -m models.graphs"


def test_every_setting_and_public_name_is_documented():
    everything = "".join(PAGES.values())
    groups = (TrainingSettings, *map(type, data_settings().groups), *BUILT_IN_METHODS.values())
    settings = {name for group in groups for name in group.model_fields}
    assert [
        name for name in sorted(settings) if not re.search(rf"[` ]{name}[`=]", everything)
    ] == []
    assert [name for name in pyro_dg.__all__ if f"`{name}" not in PAGES["docs/python.md"]] == []
