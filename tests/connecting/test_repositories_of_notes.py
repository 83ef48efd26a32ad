"""`hivecenter learn` tells repositories apart, whatever their folders are called."""

import shutil
from datetime import UTC, datetime

import pytest

from tests.connecting.conftest import Project

NOTES = "# API\n\n## Testing\n\nRun make {0}.\n\n## Ports\n\n{0} listens on {1}.\n"


@pytest.fixture
def repository(tmp_path):
    def make(owner):
        (tmp_path / owner).mkdir()
        project = Project(tmp_path / owner / "api")
        project.write("CLAUDE.md", NOTES.format(owner, 80))
        project.write(f"docs/{owner}.md", f"About {owner}.")
        project.git("add", ".")
        project.git("commit", "--amend", "-m", owner)
        return project

    return make


@pytest.fixture
def learn(hive, command):
    return lambda path: command("learn", str(path)).splitlines()[-1].partition(": ")[2]


def sources(hive):
    return sorted(each["source"] for each in hive.get("/learn/sources")["items"])


def test_two_called_api_keep_their_notes_through_clones_and_moves(hive, repository, learn, tmp_path):
    shop, blog = repository("shop"), repository("blog")
    assert [learn(each.path) for each in (shop, blog, shop, blog)] == ["3 added."] * 2 + ["3 unchanged."] * 2
    assert sources(hive) == ["api/CLAUDE.md", "api/docs/shop.md", "api~2/CLAUDE.md", "api~2/docs/blog.md"]
    blog.git("clone", ".", str(tmp_path / "second"))
    blog.git("clone", "--depth=1", f"file://{blog.path}", str(tmp_path / "shallow"))
    blog.git("worktree", "add", str(tmp_path / "linked"))
    assert [learn(tmp_path / name) for name in ("second", "shallow", "linked")] == ["3 unchanged."] * 3
    moved = blog.path.rename(tmp_path / "moved")
    (moved / "docs/blog.md").unlink()
    assert learn(moved) == "1 retired, 2 unchanged."
    assert sources(hive) == ["api/CLAUDE.md", "api/docs/shop.md", "api~2/CLAUDE.md"]


def test_a_remote_names_a_repository_however_it_is_spelt_and_a_copy_with_another_is_apart(
    hive, repository, learn, tmp_path
):
    shop = repository("shop")
    shop.git("remote", "add", "origin", "https://ada:hunter2@example.invalid/Acme/api")
    learn(shop.path)
    for name, url in (("same", "git@example.invalid:acme/api.git"), ("other", "ssh://example.invalid:22/b/api")):
        shop.git("clone", ".", str(tmp_path / name / "api"))
        shop.git("-C", str(tmp_path / name / "api"), "remote", "set-url", "origin", url)
    assert [learn(tmp_path / name / "api") for name in ("same", "other")] == ["3 unchanged.", "3 added."]
    assert "hunter2" not in str(hive.get("/learn/sources"))


def test_a_repository_keeps_its_notes_from_before_its_first_commit_and_a_copy_gets_its_own(repository, learn, tmp_path):
    shop = repository("shop")
    shutil.rmtree(shop.path / ".git")
    shop.git("init")
    learn(shop.path)
    shop.commit()
    assert learn(shop.path) == "3 unchanged."
    shop.git("commit", "--amend", "-m", "Another first commit")
    assert learn(shop.path) == "3 unchanged."
    assert learn(shutil.copytree(shop.path, tmp_path / "copy" / "api")) == "3 added."


def test_notes_that_0_2_0_learned_go_to_their_own_repository_whichever_comes_first(hive, repository, learn):
    shop, blog = repository("shop"), repository("blog")
    for name in ("CLAUDE.md", "docs/shop.md"):
        hive.post("/learn", source=f"api/{name}", text=(shop.path / name).read_text())
    shop.write("CLAUDE.md", NOTES.format("check", 8080))
    assert [learn(blog.path), learn(shop.path)] == ["3 added.", "2 updated, 1 unchanged."]
    assert sources(hive) == ["api/CLAUDE.md", "api/docs/shop.md", "api~2/CLAUDE.md", "api~2/docs/blog.md"]


def test_sections_keep_the_dates_of_their_commits_through_clones_edits_and_moves(hive, repository, command, tmp_path):
    def years():
        entries = hive.everything("/entries")
        return {each["key"].partition("/")[2]: each["observed_at"][:4] for each in entries if "CLAUDE" in each["key"]}

    shop, now = repository("shop"), str(datetime.now(UTC).year)
    shop.git("commit", "--amend", "--no-edit", "--date=2021-06-01T12:00")
    shop.write("CLAUDE.md", NOTES.format("shop", 8080))
    shop.git("commit", "-am", "Another port", "--date=2023-06-01T12:00")
    shop.git("clone", "--depth=1", f"file://{shop.path}", str(clone := tmp_path / "clone"))
    command("learn", str(clone))
    assert years() == {"CLAUDE.md#testing": "2023", "CLAUDE.md#ports": "2023"}
    shop.git("-C", str(clone), "fetch", "--unshallow")
    (clone / "CLAUDE.md").write_text(NOTES.format("shop", 8080) + "\n## Logs\n\nIn /var/log.\n")
    assert "1 added, 3 unchanged" in command("learn", str(clone))
    assert years() == {"CLAUDE.md#testing": "2021", "CLAUDE.md#ports": "2023", "CLAUDE.md#logs": now}

    hive.post("/entries/M-2/correct", content="It listens on 9090.")
    moved = (clone / "CLAUDE.md").rename(clone / "docs/CLAUDE.md")
    moved.write_text(moved.read_text().replace("## Testing", "## Tests"))
    for options in (["--dry-run"], []):
        assert "1 added, 1 retired, 1 skipped, 2 unchanged" in command("learn", str(clone), *options)
    assert years() == {"docs/CLAUDE.md#tests": "2021", "docs/CLAUDE.md#ports": now, "docs/CLAUDE.md#logs": now}
    moved.rename(clone / "CLAUDE.md")
    assert "1 skipped, 2 unchanged" in command("learn", str(clone / "CLAUDE.md"))
    assert len(hive.contents()) == 4 and "8080" not in str(hive.contents())
