"""The panel as tests visit it, and a hive with something on every page."""

from tests.support.finishing import reviewed_run

PATHS = (
    "",
    "runs/",
    "runs/R-1/",
    "decisions/",
    "decisions/D-1/",
    "memory/",
    "memory/?entry=M-1",
    "memory/?q=img",
    "agents/",
    "timeline/",
    "timeline/?run=R-1",
    "settings/",
)


def browser_of(name="owner", **options):
    """In this process only."""
    from django.test import Client

    from apps.hives import access
    from apps.hives.models import Person

    client = Client(**options)
    client.get(access.login_path(Person.objects.get(username=name)))
    return client


def fill(hive, text="Text", prefix="w"):
    """`text` goes into every field that an agent controls, so it must be one line of at most 200 characters."""
    policy = {"writes_on": text, "entry_format": text}
    a, b, c = (hive.agent(f"{prefix}{n}", group=text, persona=text, write_policy=policy) for n in (1, 2, 3))
    entry = a.write(
        f"{text} ![x](/x.png) [y](javascript:alert(1))",
        key=text,
        tags=[text],
        thread=text,
        session=text,
        data={text: text},
    )
    b.act("dispute", entry, reason=text)
    a.write(text, kind="question", to="humans")
    proposal = a.propose(text, options=[text, "items"], type=text, value=text, cites=[entry["id"]])
    b.vote(proposal, text, rationale=text)
    hive.vote(a.propose(text, sign_off=True, voters=[]), "approve")
    reviewed_run(hive, [a, b, c], text, unsafe=True)
    hive.post("/runs", flow="queen", objective=text, review="critic", agents=[a.name, b.name])
    step = a.post("/steps/claim") or b.post("/steps/claim")
    holder = {a.name: a, b.name: b}[hive.get(f"/runs/{step['run']}")["steps"][0]["agent"]]
    holder.post(f"/steps/{step['id']}/heartbeat", attempt=1, progress=text)
    hive.patch(policy={"trigger_paths": {f"{prefix}/{text}"[:200]: [text]}})
    hive.post("/invitations", note=text)
