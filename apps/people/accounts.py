"""A person's account and personal tokens. An account spans hives, so no hive's admin has any say over it."""

from django.db import IntegrityError, transaction
from django.db.models import QuerySet

from apps.hives.agents import access, local_token
from apps.hives.database.serials import serial
from apps.hives.errors import Conflict, Forbidden, NotFound
from apps.hives.models import LoginLink, Person, Token
from apps.hives.vocabulary import RESERVED_NAMES
from apps.people.schemas import NewToken, PersonOut, TokenIn, TokenOut, UnusedLink


def person_of(caller: access.Caller) -> Person:
    if isinstance(caller, Person):
        return caller
    raise Forbidden("humans_only", f"{caller.name} is an agent, and has no account. Use a personal token.")


def describe(person: Person) -> PersonOut:
    return PersonOut(name=person.username, owner=person.is_owner, has_password=person.has_usable_password())


def register(name: str, password_hash: str) -> Person:
    taken = Conflict("name_taken", f"The name {name!r} is taken. Choose another or, if it is yours, sign in first.")
    if name in RESERVED_NAMES:
        raise taken
    try:
        with transaction.atomic():
            return Person.objects.create(username=name, password=password_hash)
    except IntegrityError:
        raise taken from None


def sign_in_secret(caller: access.Caller, name: str) -> str:
    """For someone who forgot their password. It opens all their hives, so only the owner may hand it out.

    It takes the place of the one that they were sent before.
    """
    person = _managed(caller, name)
    links_sent().filter(person=person).delete()
    return access.login_secret(person, handed_on=True)


def links_sent() -> QuerySet[LoginLink]:
    return access.usable_links().filter(handed_on=True)


def unused_link(caller: access.Caller, name: str) -> UnusedLink:
    link = links_sent().filter(person=_managed(caller, name)).order_by("expires_at").last()
    return UnusedLink(expires_at=link.expires_at if link else None)


def revoke_links(caller: access.Caller, name: str) -> None:
    LoginLink.objects.filter(person=_managed(caller, name)).delete()


def require_may_send_links(caller: access.Caller) -> None:
    access.require_owner(caller, "manage people's sign-in links")


def _managed(caller: access.Caller, name: str) -> Person:
    require_may_send_links(caller)
    if person := Person.objects.filter(username__iexact=name).first():
        return person
    raise NotFound("person_not_found", f"Nobody on this server is called {name!r}.")


def tokens(caller: access.Caller) -> QuerySet[Token]:
    return person_of(caller).tokens.order_by("-id")


def create_token(caller: access.Caller, spec: TokenIn) -> NewToken:
    secret = access.issue_token(person_of(caller), spec.label)
    stored = TokenOut.model_validate(Token.objects.get(digest=access.digest(secret)))
    return NewToken(**dict(stored), token=secret)


def revoke_token(caller: access.Caller, token_id: str) -> TokenOut:
    """The token of the local commands is replaced as well, so that they go on working."""
    token = tokens(caller).filter(serial(token_id)).first()
    if token is None:
        raise NotFound("token_not_found", "You have no such token. GET /api/v1/me/tokens lists yours.")
    shown = TokenOut.model_validate(token)
    token.delete()
    if token.digest == local_token.digest():
        local_token.ensure()
    return shown
