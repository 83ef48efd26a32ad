def ask_humans(agent, content="May I deploy?", **fields):
    return agent.write(content, kind="question", to="Humans", **fields)


def test_the_answer_cites_the_question_and_reaches_only_the_asker(hive):
    asker, other = hive.workers(2)
    question = ask_humans(asker)
    assert hive.get("/agents/w1")["state"] == "waiting"
    assert hive.agent("q", rank="queen").attempt(f"/entries/{question['id']}/answer", content="Yes").refusal() == (
        403,
        "humans_only",
    )
    answer = hive.act("answer", question, content="Not on a Friday.")
    assert (answer["cites"], answer["to"]) == ([question["id"]], ["w1"])
    assert asker.get(f"/entries/{question['id']}", wait=30)["answer"] == {
        "id": answer["id"],
        "content": "Not on a Friday.",
        "author": "owner",
    }
    assert "fact by owner (human): Not on a Friday." in asker.get("/briefing")["text"]
    assert (hive.get("/agents/w1")["state"], other.contents()) == ("idle", [])
    assert hive.attempt(f"/entries/{question['id']}/answer", content="Again").refusal() == (409, "already_answered")


def test_any_entry_by_a_human_that_cites_it_and_is_addressed_to_the_asker_answers_it(hive):
    asker, peer = hive.workers(2)
    first, second = ask_humans(asker), ask_humans(asker, "May I merge?")
    hive.agent("q", rank="queen").write("Sure.", cites=[first["id"]], to=["w1"])
    hive.write("Hm.", cites=[first["id"]], to=[peer.name])
    assert asker.entry(first)["answer"] is None
    for question in (first, second):
        hive.write("Yes.", cites=[question["id"]], to=["w1"])
        assert asker.entry(question)["answer"]["content"] == "Yes."


def test_asking_again_after_an_answer_is_a_new_question(hive):
    asker = hive.agent("a")
    question = ask_humans(asker)
    assert ask_humans(asker)["id"] == question["id"]
    hive.act("answer", question, content="Yes.")
    again = ask_humans(asker)
    assert (again.status, again["answer"]) == (201, None)


def test_correcting_an_answer_replaces_it_and_retracting_it_reopens_the_question(hive):
    asker = hive.agent("a")
    question = ask_humans(asker)
    corrected = hive.act("correct", hive.act("answer", question, content="Yes."), content="No!")
    assert asker.entry(question)["answer"]["content"] == "No!"
    hive.act("retract", corrected)
    assert (asker.entry(question)["answer"], hive.get("/agents/a")["state"]) == (None, "waiting")


def test_a_question_that_expires_releases_the_asker_without_beat(hive):
    asker = hive.agent("a")
    ended = asker.get(f"/entries/{ask_humans(asker, ttl_seconds=0.3)['id']}", wait=50)
    assert (ended["status"], ended["answer"]) == ("expired", None)


def test_an_answer_to_two_questions_is_changed_for_both_and_only_by_a_human(hive):
    asker = hive.agent("w1")
    questions = [ask_humans(asker), ask_humans(asker, "May I merge?")]
    for question in questions:
        answer = hive.write("No.", cites=[question["id"]], to=["w1"])
    refused = hive.agent("q", rank="queen").attempt(f"/entries/{answer['id']}/correct", content="Yes.")
    assert refused.refusal() == (403, "humans_only")
    corrected = hive.act("correct", answer, content="Later.")
    assert [asker.entry(question)["answer"]["content"] for question in questions] == ["Later."] * 2
    hive.act("retract", corrected)
    assert [asker.entry(question)["answer"] for question in questions] == [None] * 2
