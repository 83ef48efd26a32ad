"""Importing a checklist at a terminal."""

import io

import pytest
import typer

from hivecenter.cli.backlog import import_items
from tests.support.backlog import labels


def test_the_list_is_shown_and_nothing_starts_without_a_yes(hive, tmp_path, monkeypatch, capsys):
    (file := tmp_path / "TODO.md").write_text("- [ ] Mend the cart\n\n## Deferred\n\n- [ ] Rewrite it\n")
    monkeypatch.setattr("sys.stdin", io.StringIO("n\ny\n"))
    for stream in ("stdin", "stdout"):
        monkeypatch.setattr(f"sys.{stream}.isatty", lambda: True)
    with pytest.raises(typer.Abort):
        import_items(str(file), hive=hive.slug)
    assert "Rewrite it" in capsys.readouterr().err and labels(hive) == []
    import_items(str(file), hive=hive.slug)
    assert labels(hive) == ["T-1", "T-2"]
