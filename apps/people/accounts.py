"""A person's account and personal tokens. An account spans hives, so no hive's admin has any say over it."""

import math
from datetime import timedelta

from django.contrib.auth import authenticate
from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.crypto import salted_hmac

from apps.core import transactions
from apps.core.errors import Conflict, Forbidden, NotFound, TooMany, Unauthenticated
from apps.core.messages import Link, Term
from apps.core.paging import serial
from apps.hives.agents import access
from apps.hives.models import LoginLink, Person, Token
from apps.hives.vocabulary import RESERVED_NAMES
from apps.people.models import Guess
from apps.people.schemas import Credentials, NewToken, PasswordChange, PersonOut, TokenIn, TokenOut, UnusedLink

WINDOW = timedelta(minutes=15)
MOST_GUESSES = {"name_digest": 5, "address": 30}


def person_of(caller: access.Caller) -> Person:
    if isinstance(caller, Person):
        return caller
    raise Forbidden("humans_only", f"{caller.name} is an agent, and has no account. Use a personal token.")


def describe(person: Person) -> PersonOut:
    return PersonOut(name=person.username, owner=person.is_owner, has_password=person.has_usable_password())


def create_person(name: str, password_hash: str) -> Person:
    taken = Conflict("name_taken", f"The name {name!r} is taken. Choose another or, if it is yours, sign in first.")
    if name in RESERVED_NAMES:
        raise taken
    try:
        with transaction.atomic():
            return Person.objects.create(username=name, password=password_hash)
    except IntegrityError:
        raise taken from None


def sign_in_secret(caller: access.Caller, name: str) -> str:
    """The link opens all of a person's hives, so only the owner may hand it out. It replaces any sent before."""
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
        raise NotFound(
            "token_not_found",
            "You have no such token. ",
            Term("GET /api/v1/me/tokens lists yours."),
            Link("See your tokens", "/account/"),
        )
    shown = TokenOut.model_validate(token)
    token.delete()
    if token.digest == access.local_digest():
        access.ensure_local_token()
    return shown


def sign_in(credentials: Credentials, address: str) -> Person:
    if person := _verified(credentials.name, credentials.password, address):
        return person
    raise Unauthenticated("wrong_password", "That name and password do not match.")


def change_password(person: Person, wanted: PasswordChange, address: str, *, vouched_for: bool = False) -> None:
    """This ends their sessions and unused links. Whoever came by a sign-in link need not know the old password."""
    # Outside the transaction, a wrong guess also stays counted when the action is refused.
    transactions.before_slow_work("Hashing a password")
    if person.has_usable_password() and not vouched_for:
        current = wanted.current_password
        if not (current and _verified(person.username, current, address)):
            raise Forbidden(
                "wrong_password",
                "That is not your current password. If you forgot it, ask the owner for a sign-in link.",
            )
    person.set_password(wanted.password)
    person.save(update_fields=["password"])
    LoginLink.objects.filter(person=person).delete()


def _managed(caller: access.Caller, name: str) -> Person:
    require_may_send_links(caller)
    if person := Person.objects.filter(username__iexact=name).first():
        return person
    raise NotFound("person_not_found", f"Nobody on this server is called {name!r}.")


def _verified(name: str, password: str, address: str) -> Person | None:
    """Guessing is throttled in the database, so the limit holds across processes and restarts."""
    now = timezone.now()
    Guess.objects.filter(at__lte=now - WINDOW).delete()
    # A guess is stored before it is checked, so that guesses sent together count against each other.
    guess = Guess.objects.create(name_digest=salted_hmac("guess", name).hexdigest(), address=address, at=now)
    if wait := _seconds_to_wait(guess):
        guess.delete()
        raise TooMany(
            "too_many_guesses",
            f"Too many passwords were wrong. Try again in {math.ceil(wait / 60)} min, or use a sign-in link.",
            retry_after=wait,
        )
    person = authenticate(username=name, password=password)
    if person:
        Guess.objects.filter(name_digest=guess.name_digest, address=address).delete()
    return person


def _seconds_to_wait(guess: Guess) -> int:
    others = Guess.objects.exclude(id=guess.id).order_by("-at")
    blockers = [
        blocker.at
        for column, most in MOST_GUESSES.items()
        for blocker in others.filter(**{column: getattr(guess, column)})[most - 1 : most]
    ]
    return math.ceil((max(blockers) + WINDOW - guess.at).total_seconds()) if blockers else 0
