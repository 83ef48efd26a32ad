"""Accounts, personal tokens and invitations."""

from django.http import HttpRequest
from ninja import Query, Router

from apps.api.calls import AgentRequest, CallerRequest, bearer
from apps.api.parameters import paged
from apps.core.fields import Line
from apps.core.paging import Page, PageQuery
from apps.hives.agents import access
from apps.people import accounts, invitations
from apps.people.schemas import (
    Acceptance,
    InvitationIn,
    InvitationOut,
    Membership,
    NewInvitation,
    NewToken,
    PasswordChange,
    PersonOut,
    SignInLink,
    TokenIn,
    TokenOut,
    UnusedLink,
)

router, in_hive = Router(tags=["People"]), Router(tags=["People"])
router.add_router("/hives/{slug:slug}", in_hive)


@router.get("/me", operation_id="get_account", response=PersonOut)
def get_account(request: CallerRequest) -> PersonOut:
    """The caller's own account."""
    return accounts.describe(accounts.person_of(request.auth))


# Not a POST, whose receipt under an Idempotency-Key would keep a fast hash of the password.
@router.put("/me/password", operation_id="change_password", response=PersonOut)
def change_password(request: CallerRequest, body: PasswordChange) -> PersonOut:
    """Ends the caller's other sign-ins and unused sign-in links. Personal tokens go on working."""
    person = accounts.person_of(request.auth)
    accounts.change_password(person, body, request.META.get("REMOTE_ADDR", ""))
    return accounts.describe(person)


@router.post("/me/tokens", operation_id="create_personal_token", response={201: NewToken})
def create_personal_token(request: CallerRequest, body: TokenIn) -> NewToken:
    """A token that acts as this person in all their hives. It is shown only in this reply."""
    return accounts.create_token(request.auth, body)


@router.get("/me/tokens", operation_id="list_personal_tokens", response=Page[TokenOut])
def list_personal_tokens(request: CallerRequest, query: Query[PageQuery]) -> dict[str, object]:
    """The caller's personal tokens, without their values."""
    return paged(accounts.tokens(request.auth), query, "-id")


@router.delete("/me/tokens/{token_id}", operation_id="revoke_personal_token", response=TokenOut)
def revoke_personal_token(request: CallerRequest, token_id: str) -> TokenOut:
    """The token stops working at once."""
    return accounts.revoke_token(request.auth, token_id)


@router.post("/people/{name}/login-link", operation_id="create_login_link", response={201: SignInLink})
def create_login_link(request: CallerRequest, name: Line) -> SignInLink:
    """Signs that person in once, within 24 hours, at `/login/{token}/`. It ends their earlier link."""
    return SignInLink(token=accounts.sign_in_secret(request.auth, name))


@router.get("/people/{name}/login-link", operation_id="get_login_link", response=UnusedLink)
def get_login_link(request: CallerRequest, name: Line) -> UnusedLink:
    """When their unused sign-in link expires, or null if they have none."""
    return accounts.unused_link(request.auth, name)


@router.delete("/people/{name}/login-link", operation_id="revoke_login_link", response=UnusedLink)
def revoke_login_link(request: CallerRequest, name: Line) -> UnusedLink:
    """Ends their unused sign-in link."""
    accounts.revoke_links(request.auth, name)
    return accounts.unused_link(request.auth, name)


@router.post("/invitations/accept", operation_id="accept_invitation", response={201: Membership}, auth=None)
def accept_invitation(request: HttpRequest, body: Acceptance) -> Membership:
    """With a personal token, that person joins. With no token, `name` and `password` make a new account."""
    known = accounts.person_of(bearer(request)) if "Authorization" in request.headers else None
    member = invitations.accept(body, known)
    token = access.issue_token(member.person, "first token") if member.person and not known else None
    return Membership(hive=member.hive.slug, name=member.name, rank=member.rank, token=token)


@in_hive.post("/invitations", operation_id="invite", response={201: NewInvitation})
def invite(request: AgentRequest, body: InvitationIn) -> NewInvitation:
    """Lets one person join within 7 days, at `/join/{token}/`."""
    return invitations.invite(request.auth, body)


@in_hive.get("/invitations", operation_id="list_invitations", response=Page[InvitationOut])
def list_invitations(request: AgentRequest, query: Query[PageQuery]) -> dict[str, object]:
    """Those that are still open."""
    return paged(invitations.of_hive(request.auth), query, "-id")


@in_hive.delete("/invitations/{invitation_id}", operation_id="revoke_invitation", response=InvitationOut)
def revoke_invitation(request: AgentRequest, invitation_id: str) -> InvitationOut:
    """Its link stops working."""
    return invitations.revoke(request.auth, invitation_id)
