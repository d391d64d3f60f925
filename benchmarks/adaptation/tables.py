"""Markdown tables of the rows, in percent: means over draws, then domains, then seeds."""

from benchmarks.adaptation.peers import NAMES

HARD_CASES = ("skewed", "half absent", "20 inputs", "one class")


def print_tables(table):
    table = table.assign(gain=table.adapted - table.plain, worse=table.adapted < table.plain)
    figures = table.groupby(["case", "data", "seed", "domain"], sort=False).mean() * 100
    by_seed = figures.groupby(["case", "data", "seed"], sort=False).mean()
    means = by_seed.groupby(["case", "data"], sort=False).mean()
    whole, halved = means.loc["whole"], means.loc["0 labels"]
    columns = ["plain", "adapted", "worse", "cautious", "plain_ece", "adapted_ece"]
    deviations = by_seed.loc["whole"].groupby("data")[["plain", "adapted"]].std().add_suffix("_sd")
    show(whole[columns].assign(other_half=halved.adapted).join(deviations))
    first = by_seed.loc["whole"].xs(0, level="seed")
    show(first.filter(["plain", *NAMES, "adapted"]))
    for column in ("gain", "worse"):
        show(means[column].unstack("case").loc[whole.index, list(HARD_CASES)])
    curve = [f"{count} labels" for count in (0, 1, 5, 20)]
    show(means.adapted.unstack("case").loc[whole.index, curve].assign(plain=halved.plain))
    if "retrained" in by_seed:
        retrained = by_seed.dropna(subset="retrained").droplevel("seed")
        show(retrained.retrained.unstack("case")[curve[1:]])
        show(retrained.adapted.unstack("case")[curve[1:]])


def show(frame):
    print("| |", " | ".join(frame.columns), "|")
    print("|---" + "|--:" * len(frame.columns) + "|")
    for name, row in frame.iterrows():
        print(f"| {name} |", " | ".join(f"{v:.1f}".replace("nan", "-") for v in row), "|")
    print()
