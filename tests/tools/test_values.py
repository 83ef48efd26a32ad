from apps.hives.models import Agent
from apps.memory import tasks
from apps.memory.entries import values


def test_a_value_outlasts_its_consolidation_and_deleting_it_withdraws_the_summary(owner, clock):
    hive = owner.new_hive()
    for number in range(5):
        hive.write(f"Service {number} is slow.", key=f"k{number}", ttl_seconds=86_400, tags=["speed"])
    clock(5 * 3600)
    tasks.consolidate(hive.post("/consolidations")["id"])
    reader = Agent.objects.get(hive__slug=hive.slug)
    assert (values.get(reader, "k0").status, values.get(reader, "k0").content) == ("consolidated", "Service 0 is slow.")
    assert values.delete(reader, "k0")
    assert hive.contents() == [f"Service {number} is slow." for number in (4, 3, 2, 1)]
    clock(86_400)
    assert values.get(reader, "k1") is None
