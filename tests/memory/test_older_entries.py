"""An old entry is found among many later ones."""

from apps.memory import tasks


def write_all(writer, contents, **fields):
    writer.post("/entries/batch", entries=[{"kind": "fact", "content": content, **fields} for content in contents])


def bury(hive):
    write_all(hive, [f"{('Billing', 'Search')[n % 2]} {('latency', 'errors')[n % 2]} sample {n}" for n in range(100)])
    tasks.embed_new()


def test_an_old_entry_is_found_by_a_rare_word_by_common_ones_together_and_by_its_author_or_month(hive):
    hive.write("The zeppelin left.")
    hive.write("Billing errors rose.")
    hive.agent("ann").write("Billing latency is fine.")
    hive.agent("bo").write("Billing latency fell.", observed_at="2024-03-05T00:00:00Z")
    bury(hive)
    for query, first in {
        "billing zeppelin": "The zeppelin left.",
        "billing errors": "Billing errors rose.",
        "billing latency according to Ann": "Billing latency is fine.",
        "billing latency in March 2024": "Billing latency fell.",
    }.items():
        assert hive.recalled(query)[0] == first


def test_an_old_entry_brings_its_neighbour(hive):
    write_all(hive, ["Which region hosts the zeppelin?", "Frankfurt."], thread="t")
    bury(hive)
    assert hive.recalled("zeppelin") == ["Which region hosts the zeppelin?", "Frankfurt."]


def test_neither_hidden_dead_nor_foreign_entries_crowd_it_out(owner):
    hive = owner.new_hive(topology="hierarchical")
    mine, theirs = hive.workers(2, quota=100)
    mine.write("The zeppelin left.")
    crowd = [f"The zeppelin left for hangar {n}." for n in range(30)]
    write_all(theirs, crowd)
    write_all(owner.new_hive(), crowd)
    for batch in (crowd[:15], crowd[15:], ["Nothing flies."]):
        write_all(mine, batch, key="flight")
        tasks.embed_new()
    bury(hive)
    assert mine.recalled("zeppelin hangar") == ["The zeppelin left."]


def test_a_restored_entry_is_found_at_once_although_its_shard_had_dropped_it(hive):
    entry = hive.write("The zeppelin left.")
    bury(hive)
    hive.act("retract", entry)
    assert hive.recalled("zeppelin") == []
    tasks.embed_new()
    hive.act("restore", entry)
    assert hive.recalled("zeppelin") == ["The zeppelin left."]
