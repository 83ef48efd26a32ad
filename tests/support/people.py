"""People who come in the way real ones do: by invitation."""

from tests.support.api import Caller

PASSWORD = "correct horse staple "


def accept(hive, invitation, token=None, **account):
    return Caller(hive.transport, token).attempt("/invitations/accept", invitation=invitation["token"], **account)


def invited(hive, name, rank):
    joined = accept(hive, hive.post("/invitations", rank=rank), name=name, password=PASSWORD)
    return Caller(hive.transport, joined["token"], hive.slug, joined["name"])
