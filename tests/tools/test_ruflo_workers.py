from tests.support.tools import Ruflo


def test_init_spawn_and_shutdown_need_a_queen(hive):
    worker = Ruflo(hive.agent("w"))
    assert len(worker.listed()) == 11
    assert {worker.code(tool) for tool in ("init", "spawn", "shutdown")} == {"rank_too_low"}
    assert worker.code("join", agentId="puppet") == "rank_too_low"
    assert worker.do("join", agentId="w")["totalWorkers"] == 1


def test_init_changes_only_what_it_is_given(hive, queen):
    queen.do("init", topology="Hierarchical_Mesh", consensus="raft", maxAgents=3.0)
    again = queen.do("init", queenType="tactical", topology=None, unknown="ignored")
    assert (again["topology"], again["consensus"], again["queenId"]) == ("hierarchical-mesh", "raft", "regina")
    assert [hive.get()[name] for name in ("strategy", "queen_type", "max_agents")] == ["raft", "tactical", 3]
    hive.agent("w")
    assert queen.code("init", queenId="w", topology="star") == "name_taken"
    assert queen.code("init", consensus="dice") == "invalid_input"
    assert hive.get()["topology"] == "hierarchical-mesh"


def test_types_are_dealt_in_turn_and_max_agents_refuses_the_whole_spawn(hive, queen):
    queen.do("init", maxAgents=5)
    reply = queen.do("spawn", count=4, role="scout", agentTypes=["coder", "monitor", "specialist"])
    assert [worker["agentType"] for worker in reply["workers"]] == ["coder", "monitor", "specialist", "coder"]
    assert (reply["spawned"], reply["totalWorkers"], reply["workers"][0]["role"]) == (4, 4, "scout")
    assert [agent["role"] for agent in hive.get("/agents")["items"][2:]] == ["coder", None, None, "coder"]
    assert queen.code("spawn", count=2) == "hive_full"
    assert queen.code("spawn", agentTypes=["wizard"]) == queen.code("spawn", count=0) == "invalid_input"
    assert queen.do("status")["workerCount"] == 4
    numbers = [event["seq"] for event in hive.events()]
    assert numbers == list(range(1, len(numbers) + 1))


def test_joining_and_leaving(hive, queen):
    hive.agent("w")
    queen.do("init", consensus="quorum")
    assert [queen.do("join", agentId=name)["totalWorkers"] for name in ("ada", "ada", "bea")] == [2, 2, 3]
    queen.spawn(1)
    proposal = queen.propose()
    assert queen.do("leave", agentId="ada")["remainingWorkers"] == 3
    assert queen.refused_vote(proposal, "ada") == "not_your_seat"
    assert queen.vote(proposal, "stranger", True)["seat"] == "hive-worker-1"
    assert (queen.code("leave", agentId="w"), queen.code("leave", agentId="x")) == (
        "not_a_spawned_seat",
        "agent_not_found",
    )
    assert queen.do("join", agentId="ada")["totalWorkers"] == 4


def test_an_absent_worker_stays_failed_and_is_retried_once(hive, queen):
    worker = Ruflo(hive.agent("w"))
    [seat] = queen.spawn(1)
    marker = {"action": "set", "key": f"worker-{seat}-status", "value": "absent", "type": "task"}
    assert worker.code("memory", **marker) == "rank_too_low"
    assert not queen.get(marker["key"])["exists"]
    queen.do("memory", **marker)
    queen.set(marker["key"], "fine", "task")
    assert queen.code("join", agentId=seat) == "worker_failed"
    [retry] = queen.spawn(3, action="retryTask", retryOf=seat)
    assert {queen.code("spawn", action="retryTask", retryOf=name) for name in (seat, retry)} == {"already_retried"}
    assert queen.code("spawn", action="retryTask") == "invalid_input"
    status = queen.do("status")
    assert {each["id"]: each["status"] for each in status["workers"]} == {"w": "idle", seat: "failed", retry: "idle"}
    assert [each["id"] for each in status["failedWorkers"]] == [seat]
    assert status["health"]["overall"] == "degraded"
    assert queen.propose()["totalNodes"] == 2


def test_a_verbose_status_adds_history_and_memory(queen):
    queen.set("k", [1], "result")
    queen.vote(queen.propose(), None, True)
    queen.propose()
    brief, verbose = queen.do("status"), queen.do("status", verbose=True)
    assert (brief["pendingConsensus"], brief["sharedMemoryKeys"], brief["queen"]["id"]) == (1, 1, "regina")
    assert verbose.keys() - brief.keys() == {"consensusHistory", "sharedMemory"}
    assert (verbose["sharedMemory"]["k"]["value"], verbose["consensusHistory"][0]["result"]) == ([1], "approved")
