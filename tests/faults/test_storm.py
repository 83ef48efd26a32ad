from tests.faults import storm


def test_every_promise_holds_while_each_process_the_disk_and_the_clock_are_struck():
    done = storm.run(count=9, seed=1, longest=3)
    assert all(done[name] for name in ("entries", "linked", "proposals", "steps", "items", "open councils", "merged"))
    assert done["reverted"] and done["questions answered"]
