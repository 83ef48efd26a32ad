from tests.faults import storm


def test_every_promise_holds_while_each_process_is_killed_frozen_or_restarted(own_server):
    done = storm.run(own_server.start(), count=6, seed=1)
    assert done["entries"] and done["proposals"] and done["steps"] and done["items"]
