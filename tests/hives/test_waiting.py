"""Those who wait for events are woken by hints, and share one reading of the log."""

import asyncio
import json

import pytest
from asgiref.sync import async_to_sync, sync_to_async

from apps.core.errors import Unauthenticated
from apps.hives import feed, long_poll
from apps.hives.agents import access
from apps.runs.steps import claims
from tests.support.runs import start


def in_a_loop(story):
    async def limited():
        async with asyncio.timeout(60):
            return await story()

    return async_to_sync(limited)()


async def following(caller, limit=50):
    """A long-poll from the end of the log, which has started to wait."""
    reader = await sync_to_async(access.authenticate)(caller.token)
    poll = asyncio.create_task(feed.follow(reader, str(reader.hive.last_seq), limit, 50))
    await asyncio.sleep(0)
    return poll


def test_a_write_wakes_a_watcher_through_redis_with_no_timer_behind_it(hive):
    hive_id = access.authenticate(hive.agent("a").token).hive_id

    async def story():
        with long_poll.watching(hive_id) as changed:
            for number in range(200):  # The first hints may come before the subscription does.
                await sync_to_async(hive.write)(f"Fact {number}.")
                if changed.is_set():
                    return True
        return False

    assert in_a_loop(story)


def test_followers_get_what_they_may_see_without_a_reading_of_their_own(owner, monkeypatch):
    hive = owner.new_hive(topology="hierarchical")
    writer, *others = hive.workers(4)
    monkeypatch.setattr(feed, "read", lambda *_: pytest.fail("A follower read the log itself."))

    async def story():
        own, *polls = [await following(each) for each in (writer, *others)]
        private = await sync_to_async(writer.write)("Private.")
        assert [event.subject for event in (await own).items] == [private["id"]]
        assert not any(poll.done() for poll in polls)
        public = await sync_to_async(hive.write)("Public.")
        for page in await asyncio.gather(*polls):
            assert ([event.subject for event in page.items], page.cursor) == ([public["id"]], str(page.items[0].seq))

    in_a_loop(story)


def test_a_follower_is_checked_again_when_the_roster_changes(owner):
    hive = owner.new_hive(topology="hierarchical")
    revoked, demoted, writer = hive.agent("a"), hive.agent("b", rank="queen"), hive.agent("c")

    def meanwhile():
        hive.delete("/agents/a/token")
        hive.patch("/agents/b", rank="worker")
        writer.write("For queens.")

    async def story():
        polls = [await following(each) for each in (revoked, demoted)]
        await sync_to_async(meanwhile)()
        with pytest.raises(Unauthenticated):
            await polls[0]
        assert "entry.written" not in [event.type for event in (await polls[1]).items]

    in_a_loop(story)


def test_a_follower_with_a_small_limit_misses_and_repeats_nothing(hive):
    agent = hive.agent("a")

    async def story():
        first = await following(agent, limit=2)
        entries = [{"kind": "fact", "content": f"Fact {number}."} for number in range(7)]
        await sync_to_async(hive.post)("/entries/batch", entries=entries)
        pages = [await first]
        while len(pages) < 4:
            reader = await sync_to_async(access.authenticate)(agent.token)
            pages.append(await feed.follow(reader, pages[-1].cursor, 2, 50))
        return [event.model_dump(mode="json") for page in pages for event in page.items]

    assert in_a_loop(story) == hive.events("entry.written")


def test_in_a_busy_hive_a_long_poll_waits_its_turn_and_gets_more_at_once(hive, monkeypatch):
    monkeypatch.setattr(feed, "writers_at_work", lambda hive_id: 1)
    for name, value in {"GAP_SECONDS": 1000, "ROUND_SECONDS": 1000, "BURST": 0}.items():
        monkeypatch.setattr(feed, name, value)
    reader = access.authenticate(hive.agent("a").token)

    async def story():
        paced = asyncio.create_task(feed.follow(reader, str(reader.hive.last_seq), 50, 5))
        with feed.watching_for(reader, lambda event: True) as handed_out:
            await sync_to_async(hive.write)("One.")
            await handed_out.wait()
        await sync_to_async(hive.write)("Two.")
        return await paced

    assert json.loads(in_a_loop(story).as_json())["items"] == hive.events("entry.written")


def test_a_narrow_watch_sleeps_through_other_events(hive):
    reader = access.authenticate(hive.agent("a").token)

    async def story():
        with (
            feed.watching_for(reader, lambda event: event.type == "proposal.opened") as proposed,
            feed.watching_for(reader, lambda event: event.type == "entry.written") as written,
        ):
            await sync_to_async(hive.write)("A fact.")
            await written.wait()
            assert not proposed.is_set()
            await sync_to_async(hive.propose)()
            await proposed.wait()

    in_a_loop(story)


def test_a_waiting_claim_is_woken_only_for_a_step_that_it_could_take(hive, monkeypatch):
    seated, _, other = (access.authenticate(hive.agent(name).token) for name in "abc")
    looks, claim = [], claims.claim
    monkeypatch.setattr(claims, "claim", lambda agent, *more: looks.append(agent.name) or claim(agent, *more))

    async def story():
        taking, passed_over = (asyncio.create_task(claims.wait_for_step(agent, 50)) for agent in (seated, other))
        while min(looks.count("a"), looks.count("c")) < 2:  # Once on arriving, and once as it begins to wait.
            await asyncio.sleep(0.01)
        await sync_to_async(start)(hive, "decision", agents=["a", "b"])
        step = await taking
        passed_over.cancel()
        return step

    assert in_a_loop(story).kind == "ballot"
    assert looks.count("c") == 2
