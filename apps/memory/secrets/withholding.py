"""What a hive's policy does with the credentials in text that the server passes on."""

from typing import Any

from apps.hives.models import Hive
from apps.hives.vocabulary import Secrets
from apps.memory.secrets import credentials


def withholds(hive: Hive) -> bool:
    return hive.policy.secrets != Secrets.ALLOW


def text(hive: Hive, given: str) -> str:
    """Mask before you shorten: half a credential is no longer recognised."""
    return credentials.mask(given) if withholds(hive) else given


def json(hive: Hive, given: Any) -> Any:
    return credentials.mask_json(given) if withholds(hive) else given
