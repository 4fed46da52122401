import io
import json

import pandas as pd
import pytest

import fedextend as fx
from tests.helpers import command, cut, discrete_table, fedcsl, fedpc, marks, normal_sites


def write(folder, tables):
    paths = [folder / f"site{number}.csv" for number in range(len(tables))]
    for path, table in zip(paths, tables, strict=True):
        table.to_csv(path, index=False)
    return paths


def printed(*arguments):
    return pd.read_csv(io.StringIO(command(*arguments).stdout))


def edges(table):
    return marks(list(table[["source", "target", "kind"]].itertuples(index=False, name=None)))


@pytest.fixture(scope="module")
def files(tmp_path_factory, study):
    return write(tmp_path_factory.mktemp("sites"), study.sites.values())


def test_the_demo_finds_the_truth_and_leaves_files_to_try(tmp_path):
    assert "F1 1.00" in command("demo", "--out", tmp_path).stdout
    found = printed("discover", *tmp_path.glob("sites/*.csv"))
    assert edges(found) == marks(fx.load(tmp_path / "result.json"))


def test_discover_says_its_method_and_writes_every_form(files, study, tmp_path):
    result = command("discover", *files, "--out", tmp_path / "new/folder")
    assert "--method fedcsl" in result.stderr
    assert edges(pd.read_csv(io.StringIO(result.stdout))) == marks(study.truth)
    written = {path.suffix for path in (tmp_path / "new/folder").iterdir()}
    assert written == {".json", ".csv", ".dot", ".graphml", ".txt", ".png", ".html"}


@pytest.mark.parametrize(
    ("options", "model"),
    [
        ("--evidence counts --aggregation masked", fedcsl(evidence="counts")),
        ("--method pc --test fed_chisq --policy open", fedpc("fed_chisq")),
        ("--method pc --evidence votes", fedpc(evidence="votes")),
        (
            "--sites stratified --alpha 0.05",
            fedpc(alpha=0.05, test_options={"sites": "stratified"}),
        ),
    ],
)
def test_options_reach_the_library(files, fed, options, model):
    found, expected = printed("discover", *files, *options.split()), model.fit(fed).edges_
    pd.testing.assert_frame_equal(found, expected, check_dtype=False)


@pytest.mark.parametrize("method", ["fedcsl", "pc", "fci"])
def test_a_knowledge_file_is_obeyed(files, tmp_path, method):
    path = tmp_path / "knowledge.toml"
    path.write_text(
        'required = [["age", "cough"]]\n'
        'forbidden = [["breathless", "admitted"], ["admitted", "breathless"]]'
    )
    found = edges(printed("discover", *files, "--method", method, "--knowledge", path))
    assert marks([("age", "cough")]) <= found
    assert {"admitted", "breathless"} not in [set(dict(edge)) for edge in found]


def test_child_in_five_files(shared, tmp_path):
    rows = pd.read_csv(shared / "data/fedcsl-child/rows.csv")
    expected = json.loads((shared / "data/fedcsl-child/expected.json").read_text())[1]
    sites = fx.datasets.split_uneven(rows, 5)
    assert [len(site) for site in sites] == expected["site_sizes"]
    found = printed("discover", *write(tmp_path, sites), "--evidence=votes", "--out", tmp_path)
    saved = fx.load(tmp_path / "result.json")
    assert sorted(map(sorted, saved.skeleton_.edges)) == expected["skeleton"]
    assert edges(found) == marks(saved) != set()


def test_sachs_needs_no_option(shared, tmp_path):
    result = command("discover", *shared.glob("data/sachs/*.csv"), "--out", tmp_path)
    assert "FedBOSS" in result.stderr
    truth = pd.read_csv(shared / "data/sachs_true_edges.csv").to_numpy().tolist()
    found = fx.compare(fx.load(tmp_path / "result.json"), truth)
    assert found.extra <= 2
    assert found.missing <= 10


@pytest.mark.parametrize("test", [fx.FedFisherZ, fx.FedCopula, fx.FedITCS, fx.FUIT])
def test_a_test_gives_the_librarys_pvalue(tmp_path, test):
    paths, given = write(tmp_path, normal_sites()), "z,w" * test.conditional
    found = printed("test", *paths, "-x", "x", "-y", "y", "--given", given, "--test", test.name)
    expected = test(fx.federate(paths)).test("x", "y", ["z", "w"] * test.conditional)
    assert (found.pvalue[0], found.n[0]) == (pytest.approx(expected.pvalue, rel=1e-5), expected.n)


def test_check_reports_everything_at_once(tmp_path):
    table = discrete_table(0).assign(
        patient_id=range(400), seen="2021-03-04", unit="ward", twin=lambda t: t.b
    )
    north, south = cut(table, 2)
    south = south.assign(a=south.a.map({0: "no", 1: "yes"}), c=south.c.where(south.d == 0))
    report = command("check", *write(tmp_path, [north, south.drop(columns="e")]), status=2).stdout
    for said in (
        "lacks column 'e'",
        "'a' is 0, 1",
        "'patient_id' looks like an ID",
        "'seen' holds dates",
        "'unit' is constant",
        "'twin' duplicates 'b'",
        f"{south.c.isna().sum() / 400:.1%}",
    ):
        assert said in report


def test_a_site_puts_its_names_back(files, study, tmp_path):
    fx.save(fedcsl().fit(fx.federate(files, hide_names=True)), tmp_path / "hidden.json")
    assert edges(printed("reveal", tmp_path / "hidden.json", files[0])) == marks(study.truth)


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        ("discover absent.csv", "does not exist"),
        ("discover --alpha 2", "--alpha"),
        ("discover --exclude smokng", "Did you mean 'smoking'"),
        ("discover --knowledge absent.toml", "Cannot read"),
        ("discover --study study.toml", "either"),
        ("discover --method fedcsl --test fed_gsq", "--method pc"),
        ("discover --test fedit_cs --permutations 19", "smallest possible"),
        ("discover --policy strict --method pc", "masked"),
        ("test -x age -y age", "twice"),
        ("test -x age -y cough --test fed_fisherz", "needs numbers"),
    ],
)
def test_a_mistake_gives_one_message_and_status_2(files, mistake, said):
    result = command(*mistake.split(), *files, status=2)
    assert (result.stdout, result.stderr.count("Error:")) == ("", 1)
    assert said in result.stderr
