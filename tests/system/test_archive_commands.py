import json

from tests.support.api import Caller
from tests.support.archives import parsed


def test_a_hive_is_exported_imported_and_resumed_from_a_terminal(server, tmp_path):
    hive, file = server.owner.new_hive(), tmp_path / "my hive.json.gz"
    hive.agent("reviewer").write("The port is 6432.")
    hive.post("/runs", flow="review", objective="A text.", dimensions=["style"])
    copy = f"{hive.slug}-copy"

    assert server.run("export", "--hive", hive.slug, "--output", file).returncode == 0
    failed = server.run("export", "--hive", hive.slug, "--output", file, "--format", "zip")
    assert (failed.returncode, "format:" in failed.stderr, list(tmp_path.iterdir())) == (1, True, [file])
    assert parsed(file.read_bytes())["hive"]["slug"] == hive.slug

    cut = server.run("import", "-", "--hive", copy, stdin=file.read_bytes()[:-40])
    assert (cut.returncode, "truncated" in cut.stderr) == (1, True)
    report = json.loads(server.run("import", file, "--hive", copy, "--new-tokens", "--json").stdout)
    reviewer = Caller(hive.transport, report["tokens"]["reviewer"], copy)
    assert (reviewer.contents(), reviewer.post("/steps/claim").status) == (["The port is 6432."], 204)
    assert "R-1 goes on." in server.run("resume", "--hive", copy).stdout
    assert reviewer.post("/steps/claim")["kind"] == "review"


def test_a_checkpoint_is_saved_listed_and_restored_from_a_terminal(server):
    hive = server.owner.new_hive()
    hive.write("Before.")
    saved = server.run("checkpoint", "--name", "first", HIVECENTER_HIVE=hive.slug).stdout
    assert server.run("checkpoint", "list", "--hive", hive.slug).stdout == saved
    restored = server.run("checkpoint", "--hive", hive.slug, "restore", saved.split()[0], "--as", f"{hive.slug}-2")
    assert restored.stdout == f"Made the hive {hive.slug}-2, paused: agents 1, entries 1, events 2.\n"
