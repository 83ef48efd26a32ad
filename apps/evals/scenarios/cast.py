"""The made-up services, people and figures that fill an episode's blanks."""

from collections.abc import Callable
from itertools import product
from random import Random

SERVICES = 40
BIRDS = """
    avocet bittern bunting condor curlew dunlin egret falcon finch gannet godwit grebe heron hoopoe ibis jackdaw kestrel
    lapwing linnet magpie merlin nightjar oriole osprey pelican petrel pipit plover puffin quail raven redstart shrike
    siskin skua sparrow starling swift tanager tern thrush toucan vireo wagtail warbler waxwing whimbrel wren
"""
DOMAINS = "billing search ledger gateway mailer catalog checkout scheduler importer notifier reports profiles"
GIVEN = """
    Ada Amir Bea Bruno Carla Chen Dara Dmitri Elif Emeka Farah Felix Greta Hana Hugo Imani Ivan Jonas Keiko Lars Leila
    Mateo Nadia Noor Omar Priya Quinn Rosa Sanjay Tariq Uma Yara
"""
FAMILY = """
    Abara Berg Costa Duval Eriksen Fontaine Garza Haddad Ito Jansen Kovac Lindqvist Moreau Nakamura Okafor Petrov
    Quiroga Rossi Sato Tanaka Ueda Varga Weber Xu Yilmaz Zielinski Novak Mensah Larsen Rahman Silva Osei
"""
CHOICES = {
    "city": "Lisbon Osaka Nairobi Denver Tallinn Quito Perth Lyon Accra Pune Bergen Recife",
    "region": "eu-west eu-north us-east us-west ap-south ap-east sa-east af-south",
    "store": "PostgreSQL MySQL Cassandra MongoDB SQLite DynamoDB CockroachDB",
    "weekday": "Monday Tuesday Wednesday Thursday Friday",
    "colour": "amber crimson indigo olive scarlet teal violet ochre",
}
FIGURES: dict[str, Callable[[Random], object]] = {
    "n": lambda rng: rng.randint(12, 980),
    "few": lambda rng: rng.randint(2, 9),
    "port": lambda rng: rng.randint(2100, 9900),
    "rate": lambda rng: f"{rng.uniform(0.1, 9.9):.3f}",
    "money": lambda rng: f"{rng.uniform(1000, 90_000):,.2f}",
    "version": lambda rng: f"{rng.randint(1, 9)}.{rng.randint(0, 30)}.{rng.randint(0, 9)}",
    "ip": lambda rng: f"{rng.choice(['192.0.2', '198.51.100', '203.0.113'])}.{rng.randint(1, 254)}",
    "code": lambda rng: f"{rng.getrandbits(28):07x}",
}


class Company:
    """One seed's services and people."""

    def __init__(self, rng: Random) -> None:
        self.rng = rng
        self.services = [f"{bird}-{rng.choice(DOMAINS.split())}" for bird in rng.sample(BIRDS.split(), SERVICES)]
        self.people = [" ".join(name) for name in product(GIVEN.split(), FAMILY.split())]
        rng.shuffle(self.people)
        self.tickets = rng.sample(range(1000, 10_000), 1000)


class Cast(dict[str, object]):
    """Draws a blank when it is first used. `{n}`, `{n2}` and `{n3}` are three different values of one sort.

    An episode's people and tickets are its alone, so that no other turn can contradict it.
    """

    def __init__(self, company: Company, service: str, *, episode: bool) -> None:
        super().__init__(service=service)
        self.company = company
        self.episode = episode

    def __missing__(self, blank: str) -> object:
        if blank == "total":
            return sum(int(str(self[each])) for each in ("n", "n2", "n3"))
        if blank == "gap":
            return abs(int(str(self["n"])) - int(str(self["n2"])))
        while (value := self._draw(blank.rstrip("234"))) in self.values():
            pass
        self[blank] = value
        return value

    def _draw(self, sort: str) -> object:
        company, rng = self.company, self.company.rng
        if sort == "person":
            return company.people.pop() if self.episode else rng.choice(company.people)
        if sort == "ticket":
            return company.tickets.pop()
        if sort == "service":
            return rng.choice(company.services)
        return rng.choice(CHOICES[sort].split()) if sort in CHOICES else FIGURES[sort](rng)
