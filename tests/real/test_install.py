"""The binary needs no file beside it. CI runs this on one that it installed from `cargo package`."""

from pathlib import Path

import pytest

THEMES = [theme.stem for theme in sorted((Path(__file__).parents[2] / "themes").glob("*.toml"))]


@pytest.mark.parametrize("theme", THEMES)
def test_the_readmes_three_keys_free_a_run_in_the_demo(unstrand, theme, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with unstrand.terminal("demo", "--theme", theme) as screen:
        screen.expect("NO RECORD")
        screen.press("na")
        screen.expect("[y] ")
        screen.press("y")
        screen.expect("admitted, parent not yet told")
