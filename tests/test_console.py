from io import StringIO

from rich.console import Console

from pyro_dg import console


def test_bars_nest_on_a_terminal_and_the_innermost_is_the_activity(monkeypatch):
    monkeypatch.setattr(console, "stderr", Console(file=StringIO(), force_terminal=True))
    with console.progress_bar() as bar:
        bar.add_task("Checking", total=4, completed=1)
        assert [console.current_activity() for _ in console.track([1], "Reading")] == [
            ("Reading", 0)
        ]
        assert console.current_activity() == ("Checking", 0.25)
    assert console.current_activity() is None


def test_a_bar_that_is_not_drawn_still_counts():
    shares = [console.current_activity().share for _ in console.track("abcd", "Reading")]
    assert shares == [0, 0.25, 0.5, 0.75]
