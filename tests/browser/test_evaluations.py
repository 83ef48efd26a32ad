import json

from playwright.sync_api import expect


def test_a_sharded_run_reaches_the_open_page_and_can_be_asked_again(server, page, hive, visit, tmp_path):
    def scores(folder):
        return json.loads((tmp_path / folder / "scores.json").read_text()) | {"finished_at": None}

    def hives():
        """The hives of other tests may still be at work, so of those only the slugs must stay the same."""
        return [each["slug"] for each in server.owner.everything("/hives")], hive.get()["last_seq"]

    visit("evaluations/")
    before = hives()
    flags = ["eval", "run", "--topology", "distributed", "--num-agents", "3", "--turns", "50", "--seed", "7"]
    learned = server.run(*flags, "--output-dir", "learned", cwd=tmp_path)
    assert (learned.returncode, "Asking 15/15" in learned.stderr) == (0, True), learned.stderr
    assert len(scores("learned")["categories"]) == 15 and 0.4 < scores("learned")["score"] < 1
    assert hives() == before

    page.get_by_role("row", name="Numerical precision").get_by_role("link").click()
    page.locator(".asked summary").click()
    expect(page.get_by_role("list", name="What recall gave").get_by_text("Evidence", exact=True)).to_be_visible()

    flags += ["--skip-learning", "--load-db", "learned", "--parallel-workers", "4", "--output-dir", "again"]
    again = server.run(*flags, cwd=tmp_path)
    assert ("Learning" in again.stderr, scores("again")) == (False, scores("learned"))
