from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from apps.reports import periods

# Monday, 09:00 in Berlin, the day after its clocks went forward.
NOW = datetime(2027, 3, 29, 7, tzinfo=UTC)


def read(since=None, until=None):
    period = periods.read(since, until, ZoneInfo("Europe/Berlin"), NOW)
    return f"{period.since:%m-%d %H:%M}", f"{period.until:%m-%d %H:%M}"


@pytest.mark.parametrize(
    ("spellings", "in_utc"),
    [
        ([None, "7d", "1w", "last week", " 1 Week ago"], "03-22 07:00"),
        (["48h", "2 days", "2D"], "03-27 07:00"),
        (["90m", "1.5 hours ago"], "03-29 05:30"),
        (["today", "2027-03-29"], "03-28 22:00"),
        (["Friday", "last fri", "2027-03-26", "2027/3/26", "20270326", "26 March", "Mar 26th, 2027"], "03-25 23:00"),
        (["monday"], "03-21 23:00"),
        (["fri 17:00", "2027-03-26 17:00", "2027-03-26t16:00:00z", "2027-03-26T18:00:00 02:00"], "03-26 16:00"),
        (["24 Dec"], "12-23 23:00"),
    ],
)
def test_a_time_is_read_as_people_write_it_in_the_hives_zone(spellings, in_utc):
    assert {read(spelling) for spelling in spellings} == {(in_utc, "03-29 07:00")}


def test_a_day_as_the_end_is_included_whole():
    assert read("yesterday", "yesterday") == ("03-27 23:00", "03-28 22:00")


@pytest.mark.parametrize(
    ("since", "until", "cause"),
    [
        ("soon", None, "since: 'soon' is not a time. Write a length"),
        ("7", None, "since: '7' is not a time"),
        ("2027-02-30", None, "since: '2027-02-30' is not a time"),
        ("fri 25:00", None, "is not a time"),
        ("99999999999w", None, "is not a time"),
        ("0001-01-01", None, "is not a time"),
        (None, "9999-12-31", "until: '9999-12-31' is not a time"),
        ("01/02/2027", None, "could have the day or the month first"),
        ("2027-04-01", None, "since: 2027-04-01 00:00 is later than now"),
        ("1d", "2d", "is later than the end"),
    ],
)
def test_a_bad_time_is_refused_with_its_cause(since, until, cause):
    with pytest.raises(ValueError, match=cause):
        read(since, until)
