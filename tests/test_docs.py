"""The manual's code runs, and its links lead somewhere."""

import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from click.testing import CliRunner
from nbclient import NotebookClient

import fedextend as fx
from fedextend.catalogue import KINDS
from fedextend.cli import main
from fedextend.protocol.parts import all_parts
from tests.helpers import fedcsl, marks

ROOT = Path(__file__).parents[1]
SITE_FILES = "north.csv south.csv west.csv"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)


@pytest.fixture
def new_user(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    return tmp_path


def test_the_readmes_example(new_user, study):
    (example,) = blocks("README.md", "python")
    Path("example.py").write_text(example)
    with pytest.warns(fx.FedExtendWarning, match="takes the graph as true"):
        variables = runpy.run_path("example.py")
    assert marks(variables["found"]) == marks(variables["model"]) == marks(study.truth)
    assert Path("graph.png").exists()


@pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")
def test_the_readmes_example_takes_a_users_own_mixed_files(new_user):
    study = fx.datasets.simulated_study("mixed", n_variables=5, mean_degree=2, n_sites=3)
    for name, rows in zip(SITE_FILES.split(), study.sites.values(), strict=True):
        rows.to_csv(name, index=False)
    (example,) = blocks("README.md", "python")
    example = example.replace("fx.datasets.example_study().sites", repr(SITE_FILES.split()))
    example = example.replace('"smoking", "admitted"', "*fed.variables[:2]")
    Path("example.py").write_text(example)
    found = runpy.run_path("example.py")["found"]
    assert found.G.get_num_edges() == len(study.truth.edges)


@pytest.mark.slow
def test_the_readmes_commands(new_user, study):
    subprocess.run(["sh", "-ec", blocks("README.md", "sh")[1]], check=True)
    assert marks(fx.load("result/result.json")) == marks(study.truth)


def test_the_tutorial_prints_what_it_shows(new_user):
    page, said = (ROOT / "docs/tutorial.md").read_text(), ""
    steps = re.findall(r"(?:`(\S+)`:\n\n)?```(\w+)\n(.*?)```", page, re.S)
    assert [language for _, language, _ in steps].count("text") == 5
    for name, language, text in steps:
        if language == "python":
            exec(text, {})
        elif language == "toml":
            Path(name).write_text(text)
        elif language == "sh":
            words = shlex.split(text.replace("\\\n", "").replace("*.csv", SITE_FILES))[1:]
            said = " ".join(CliRunner().invoke(main, words, catch_exceptions=False).output.split())
        else:
            for part in text.split("...\n"):
                assert " ".join(part.split()) in said
    edges = fx.load("result/result.json").edges_
    assert set(edges.source + ">" + edges.target) == {
        *("age>pressure", "arm>pressure", "pressure>creatinine"),
        *("age>death", "pressure>death", "smoker>death"),
    }
    assert "'death', 'creatinine'" not in said


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_has_its_outputs_and_runs(new_user, path):
    notebook = nbformat.read(path, 4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert all(cell.outputs for cell in cells)
    assert "stderr" not in [output.get("name") for cell in cells for output in cell.outputs]
    NotebookClient(notebook, timeout=300).execute()


def test_the_manuals_files_of_settings_load(new_user, study):
    for page in ("input", "privacy", "api"):
        Path(page).write_text(*blocks(f"docs/{page}.md", "toml"))
    assert fx.Policy.load("privacy").min_rows == 50
    assert fedcsl(expert_knowledge="api").fit(study.sites).edges_.by_knowledge.any()
    Path("site.csv").write_text("smoker,weight\n0,70\nyes,-99\n1,not taken\n")
    federation = fx.federate(["site.csv"], codebook="input")
    assert federation.completeness() == {"smoker": (3, 0), "weight": (1, 2)}


def test_the_built_manual_has_every_query_stop_and_caveat():
    """In a process of its own, as under mkdocs, where nothing else has loaded the queries."""
    code = (
        "import runpy, sys; fill = runpy.run_path(sys.argv[1])['on_page_markdown']; "
        "print(fill(sys.stdin.read()))"
    )
    run = [sys.executable, "-X", "utf8", "-c", code, ROOT / "docs/tables.py"]
    privacy, caveats = (
        subprocess.check_output(run, input=(ROOT / f"docs/{name}.md").read_bytes()).decode()
        for name in ("privacy", "caveats")
    )
    assert [name for name, part in all_parts().items() if part.together not in privacy] == []
    shown = [kind for kind in KINDS.values() if kind.topic or kind.harms]
    assert [kind.name for kind in shown if f"{kind.meaning} | {kind.remedy}" not in caveats] == []


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.stem
)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", own.lower()).replace(" ", "-") for own in headings
            ]
