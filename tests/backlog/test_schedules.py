from datetime import UTC, datetime, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
import time_machine

from apps.backlog import cron, schedules
from tests.support.api import at_once
from tests.support.backlog import advance, labels

NIGHTLY = {"cron": "30 2 * * *", "item": {"objective": "Update the dependencies", "priority": 3}}


@pytest.fixture
def at():
    with time_machine.travel(datetime(2027, 1, 4, 12, tzinfo=UTC), tick=False) as traveller:  # A Monday.
        yield lambda text: traveller.move_to(datetime.fromisoformat(text))


def test_a_schedule_tells_its_next_times_in_words(at, hive):
    added = hive.post("/schedules", **NIGHTLY | {"cron": " 30  2 * * mon-fri", "time_zone": "europe/berlin"})
    assert (added["label"], added["time_zone"], added["next_at"]) == ("SC-1", "Europe/Berlin", "2027-01-05T01:30:00Z")
    assert added["in_words"] == "At 02:30 on Monday through Friday"
    assert added["next_times"] == ["tomorrow at 02:30", "Wednesday 6 January at 02:30", "Thursday 7 January at 02:30"]


def test_after_an_outage_it_fires_once_and_never_piles_up_behind_its_own_item(at, hive):
    hive.post("/schedules", **NIGHTLY)
    at("2027-01-05T02:29:59Z")
    advance()
    assert labels(hive) == []
    at("2027-01-09T12:00:00Z")
    advance(), advance()
    [made] = hive.everything("/backlog")
    assert (made["title"], made["priority"], made["status"]) == ("Update the dependencies", 3, "ready")
    assert hive.get("/schedules/SC-1")["next_at"] == "2027-01-10T02:30:00Z"
    at("2027-01-10T02:30:00Z")
    advance()
    assert labels(hive) == ["T-1"]
    assert hive.get("/schedules/SC-1")["skipped"] == "Its last item, T-1, was still ready."
    hive.delete("/backlog/T-1")
    at("2027-01-11T02:30:00Z")
    advance()
    assert labels(hive) == ["T-1", "T-2"] and hive.get("/schedules/SC-1")["skipped"] is None
    assert hive.post("/backlog/T-1/retry")["status"] == "ready"


def test_two_beats_fire_it_once(at, hive):
    hive.post("/schedules", **NIGHTLY)
    at("2027-01-05T02:30:00Z")
    [due] = schedules.due()
    at_once([lambda: schedules.fire(due)] * 4)
    assert [event["type"] for event in hive.events("schedule.")] == ["schedule.added", "schedule.fired"]
    assert labels(hive) == ["T-1"]


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "America/Santiago"])
@pytest.mark.parametrize("line", ["30 2 * * *", "45 1 * * *", "0 0 * * *", "30 23 * * *"])
def test_a_daily_job_fires_once_on_each_day_of_a_year_with_daylight_saving(line, zone):
    now, days = datetime(2026, 12, 31, 23, 59, tzinfo=ZoneInfo(zone)).astimezone(UTC), []
    for _ in range(365):
        now = next(cron.times(line, zone, now)) + timedelta(seconds=2)
        days.append(now.astimezone(ZoneInfo(zone)).timetuple().tm_yday)
    assert days == list(range(1, 366))


def test_firing_late_in_a_repeated_hour_does_not_fire_it_again():
    second_ten_past_two = datetime(2027, 10, 31, 1, 10, tzinfo=UTC)
    assert next(cron.times("30 2 * * *", "Europe/Berlin", second_ten_past_two)) == datetime(
        2027, 11, 1, 1, 30, tzinfo=UTC
    )
    hourly = islice(cron.times("0 * * * *", "Europe/Berlin", datetime(2027, 10, 30, 23, 30, tzinfo=UTC)), 3)
    assert [moment.hour for moment in hourly] == [0, 1, 2]


def test_a_pause_is_not_made_up_for_and_the_hives_zone_is_followed(at, hive):
    hive.post("/schedules", **NIGHTLY)
    assert hive.patch("/schedules/SC-1", paused=True)["next_at"] is None
    at("2027-01-07T12:00:00Z")
    assert hive.patch("/schedules/SC-1", cron="@daily")["paused"]
    assert hive.patch("/schedules/SC-1", paused=False)["next_at"] == "2027-01-08T00:00:00Z"
    hive.patch(policy={"time_zone": "Asia/Tokyo"})
    assert hive.get("/schedules/SC-1")["next_at"] == "2027-01-07T15:00:00Z"
    advance()
    assert labels(hive) == []
    hive.delete("/schedules/SC-1")
    assert hive.get("/schedules")["items"] == []


def test_an_archived_hives_schedule_is_quiet_and_one_whose_author_left_only_proposes(at, hive):
    hive.agent("queen", rank="queen").post("/schedules", **NIGHTLY)
    hive.delete("/agents/queen")
    hive.post("/archive")
    at("2027-01-05T03:00:00Z")
    advance()
    assert labels(hive) == []
    hive.post("/unarchive")
    advance()
    assert hive.get("/backlog/T-1")["status"] == "proposed"


def test_a_cron_line_is_read_as_people_write_it(hive):
    for typed, line in {
        "0 9 * * Friday": "0 9 * * Fri",
        "0 9 * january, July mon, wed": "0 9 * jan,Jul mon,wed",
        "0 9 * * MON\N{EN DASH}FRI": "0 9 * * MON-FRI",
        "Daily": "0 0 * * *",
    }.items():
        assert hive.post("/schedules", **NIGHTLY | {"cron": typed})["cron"] == line


def test_a_bad_schedule_is_refused_with_its_cause(hive):
    for fields, cause in (
        ({"cron": "61 * * * *"}, "cron: the minute '61' is not valid; it may be 0 to 59"),
        ({"cron": "0 24 * * *"}, "the hour '24'"),
        ({"cron": "0 0 31 2 *"}, "the day of month '31'"),
        ({"cron": "0 0 * 13 *"}, "the month '13'"),
        ({"cron": "0 0 * * funday"}, "the day of week 'funday'"),
        ({"cron": "*/0 * * * *"}, "the minute '*/0'"),
        ({"cron": "*/90 * * * *"}, "starts counting again after 60"),
        ({"cron": "0 */36 * * *"}, "the hour '*/36'"),
        ({"cron": "² * * * *"}, "cron: "),
        ({"cron": "every night"}, "has 2 fields, and a cron line has 5"),
        ({"cron": "0 0 2 * * *"}, "has 6 fields"),
        ({"cron": ""}, "has 0 fields"),
        ({"time_zone": "Berlin"}, "time_zone: 'Berlin' is not a time zone; did you mean Europe/Berlin?"),
        *(({"time_zone": zone}, "not a time zone; name one such as") for zone in ("GMT-5", "UTC+2", "CEST")),
        ({"item": {"objective": "x", "after": "T-1"}}, "item: after: there is no item"),
        ({"item": {"objective": "x", "run_options": {"flow": "dance"}}}, "item: run_options.flow"),
    ):
        refused = hive.attempt("/schedules", **NIGHTLY | fields)
        assert refused.status == 422 and cause in refused["detail"], (fields, refused)


@pytest.mark.parametrize(
    ("wrapped", "plain"),
    [
        ("0 9 * * SAT-SUN", "0 9 * * 6,0"),
        ("0 9 * * fri-mon", "0 9 * * 5,6,0,1"),
        ("0 9 * * MON-SUN", "0 9 * * *"),
        ("0 9 * * 7-2,THU", "0 9 * * 0,1,2,4"),
        ("50-10/10 21-4/2 * * *", "50,0,10 21,23,1,3 * * *"),
        ("0 0 30-2 NOV-FEB *", "0 0 30,31,1,2 11,12,1,2 *"),
    ],
)
def test_a_range_may_pass_the_end_of_its_field(wrapped, plain):
    found, wanted = (list(islice(cron.times(line, "UTC", cron.ANY_MOMENT), 30)) for line in (wrapped, plain))
    assert (cron.normal(wrapped), found) == (wrapped, wanted)


@pytest.mark.parametrize("line", ["0 25-2 * * *", "0 22-2/0 * * *", "0 0 5-0 * *", "0 0 * * SAT-JAN", "0 0 * * 8-1"])
def test_a_range_with_an_end_outside_its_field_is_refused(line):
    with pytest.raises(ValueError, match="is not valid"):
        cron.normal(line)
