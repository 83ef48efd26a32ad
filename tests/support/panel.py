"""The panel as tests visit it, and a hive with something on every page."""

import html
import re

from tests.support.runs import FAIL, ballot, finding, fresh, plan, play, start

HTMX = {"HX-Request": "true"}
DOWNLOADS = ("export", "download-checkpoint", "transcript")
PATHS = (
    "",
    "runs/",
    "runs/R-1/",
    "runs/R-2/",
    "backlog/",
    "report/",
    "decisions/",
    "decisions/D-1/",
    "memory/",
    "memory/?entry=M-1",
    "memory/?q=img",
    "agents/",
    "timeline/",
    "timeline/?run=R-1",
    "evaluations/",
    "settings/",
    "settings/general/",
    "settings/people/",
    "settings/archives/",
)


def browser_of(name="owner", **options):
    """In this process only."""
    from apps.hives.agents import access
    from apps.hives.models import Person
    from tests.support.django_client import Client

    client = Client(**options)
    client.get(access.login_path(Person.objects.get(username=name)))
    return client


def words(page):
    """What a reader would see of some HTML."""
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page)).split())


def offered(page):
    """The addresses that a page's controls post to."""
    return set(re.findall(r'hx-post="([^"?]*)', page))


def follow(page, text):
    """The address of the first link with this text, if there is one."""
    found = re.search(rf'href="([^"]*)">{text}</a>', page)
    return found and html.unescape(found[1])


def names(agents):
    return [agent.name for agent in agents]


def reviewed_run(hive, agents, text="Ship it", *, unsafe=False):
    """Three agents carry it to its verdict, and its first step fails once."""
    run = start(hive, "review", text, agents=names(agents))
    review = {"findings": [finding("safety", text, path=text, recommendation=text)] * unsafe}
    first = [FAIL]
    answers = {
        "review": lambda step: first.pop() if first else review,
        "verify": {"verdict": "confirmed", "reason": text},
        "synthesize": {"summary": text},
    }
    play(agents, answers)
    return fresh(hive, run)


def fill(hive, text="Text", prefix="w"):
    """`text` goes into every field that an agent controls, so it must be one line of at most 200 characters."""
    policy = {"writes_on": text, "entry_format": text}
    a, b, _ = team = [hive.agent(f"{prefix}{n}", group=text, persona=text, write_policy=policy) for n in (1, 2, 3)]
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
    reviewed_run(hive, team, text, unsafe=True)
    start(hive, "council", text, agents=names(team), strategy="quorum")
    said = {"position": {"stance": "approve", "argument": text}, "ballot": ballot("approve", text)}
    play(team, said | {"synthesize": {"summary": text}})
    start(hive, "queen", text, review="critic", agents=names(team), triage=False)
    *_, held = play(team, {"plan": plan(text, rationale=text)}, until="work")
    held.by.post(f"/steps/{held['id']}/heartbeat", attempt=1, progress=text)
    a.post("/permissions", action=text)
    hive.patch(policy={"trigger_paths": {f"{prefix}/{text}"[:200]: [text]}, "personas": {text: text}})
    hive.post("/invitations", note=text)


def crawl(get, slug):
    """The pages of a hive by address: those in PATHS, and one for each other route that their links lead to."""
    from django.urls import resolve

    pages, waiting = {}, [f"/h/{slug}/{path}" for path in PATHS]
    routes = {resolve(address.partition("?")[0]).url_name for address in waiting} | set(DOWNLOADS)
    while waiting:
        address = waiting.pop(0)
        pages[address] = page = get(address)
        for link in re.findall(rf'href="(/h/{slug}/[^"?#]*)', page):
            if (route := resolve(link).url_name) not in routes:
                routes.add(route)
                waiting.append(link)
    return pages
