import json

import numpy as np
import pandas as pd
from click.testing import CliRunner

import pyro_dg
from pyro_dg.cli.data import data
from pyro_dg.datasets.reading import sniff
from pyro_dg.explaining import differences as module
from pyro_dg.explaining.differences import differences
from tests import toys


def of(source):
    dataset = sniff(source)
    return differences(dataset.examples, dataset.schema)


def printed(table, folder, *options):
    table.to_csv(folder / "table.csv", index=False)
    result = CliRunner().invoke(data, [str(folder / "table.csv"), *options])
    assert result.exit_code == 0, result.output
    return result.stdout


def alike(rows=600, domains="abc", features=("age", "chol", "lab", "noise", "pulse")):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, len(features))).round(2), columns=list(features))
    labels = np.resize(np.repeat(["ill", "well"], len(domains)), rows)
    return table.assign(domain=np.resize(list(domains), rows), label=labels)


def test_the_command_says_how_hospitals_differ(tmp_path):
    table = alike().assign(ward=np.random.default_rng(1).choice(["n", "s", "w"], 600))
    a, b, c = (table["domain"] == name for name in "abc")
    table.loc[a, "chol"], table.loc[b, "lab"], table.loc[c, "label"] = 0, None, "ill"
    table.loc[b, "age"] += 2
    table.loc[c, "pulse"] *= 4
    table.loc[b, "ward"] = "w"
    text = " ".join(printed(table, tmp_path).split())
    assert "chol is always 0 in a." in text
    assert "lab is wholly missing in b." in text
    assert "ward is always w in b." in text
    assert "class ill 50% in a 100% in c" in text
    assert "gaps in lab 0% in a 100% in b" in text

    found = json.loads(printed(table, tmp_path, "--json"))["differences"]
    features = {each["feature"]: each for each in found["features"]}
    assert set(features) == {"age", "chol", "pulse", "ward"}
    assert (features["ward"]["category"], features["ward"]["by_domain"]["b"]) == ("w", 1)
    assert features["age"]["highest"] == "b"
    assert np.isclose(features["age"]["by_domain"]["b"], table["age"][b].mean())
    assert np.isclose(features["pulse"]["deviations"]["c"], table["pulse"][c].std(ddof=0))


def test_chance_is_no_difference(tmp_path):
    table = alike().assign(rare=0)
    table.loc[0, "rare"] = 1
    assert "The domains do not clearly differ" in printed(table, tmp_path)
    assert of(alike(domains="a")) is None

    rng = np.random.default_rng(0)
    many = rng.normal(size=(5000, 30)), rng.integers(2, size=5000), rng.integers(1000, size=5000)
    assert of(pyro_dg.from_arrays(*many))["features"] == []


def test_constants_and_gaps_are_of_all_rows_and_not_of_the_sample(monkeypatch):
    monkeypatch.setattr(module, "_MOST_SAMPLED", 30)
    table = alike(3000)
    table.loc[table["domain"] != "c", "chol"] = 0
    table.loc[1501, "chol"], table.loc[1502, "lab"] = 1, None
    found = of(table)
    assert [(each["feature"], each["domains"]) for each in found["constant"]] == [("chol", ["a"])]
    assert found["gaps"][0]["by_domain"] == {"a": 0, "b": 0, "c": 0.001}


def test_many_domains_and_features_stay_short(tmp_path):
    names = [f"site{number}" for number in range(60)]
    table = alike(1200, names, [f"x{number}" for number in range(40)])
    for number in range(40):
        table.loc[table["domain"].isin(names[number : number + 10]), f"x{number}"] = 7
    lines = printed(table, tmp_path).partition("What differs most")[2].splitlines()
    assert "--json has 35 more of these." in lines
    assert len(lines) < 20
    assert max(map(len, lines[:-1])) < 80


def test_images_and_signals_differ_in_the_traits_that_check_names():
    found = of(toys.toy(count=180))
    highest = {each["feature"]: each["highest"] for each in found["features"][:3]}
    assert highest == {"red": "a", "green": "b", "blue": "c"}

    x, y, domains = toys.toy_arrays("signals", count=180)
    x[domains == "b", 1] = 0
    found = of(pyro_dg.from_arrays(x, y, domains, kind="signal"))
    assert {each["feature"]: each["domains"] for each in found["constant"]} == {
        f"{trait} of channel 2": ["b"] for trait in ("level", "amplitude", "frequency")
    }


def test_the_command_sums_up_a_number_by_domain(tmp_path):
    table = alike()
    table["label"] = np.arange(600) % 100 / 4 + 50 * (table["domain"] == "b")
    table.loc[0, "label"] = None
    text = " ".join(printed(table, tmp_path).split())
    assert "domain n unknown mean sd lowest median highest" in text
    assert "b 200 0 62.4 7.2 50.0 62.4 74.8" in text
    assert "the outcome 12.4 ± 7.2 in c 62.4 ± 7.2 in b" in text
    assert "Label: label, a number from 0 to 74.75" in text
    summary = json.loads(printed(table, tmp_path, "--json"))
    assert (summary["outcome"], summary["values"]["by_domain"]["a"]["unknown"]) == ("number", 1)
