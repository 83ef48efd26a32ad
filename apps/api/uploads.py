"""A request whose body is a file. It is never in memory whole, so the limit for JSON bodies does not apply."""

from tempfile import SpooledTemporaryFile
from typing import IO

from django.http import HttpRequest

from apps.archives.imports.unpacking import CHUNK, too_large
from hivecenter.limits import MAX_ARCHIVE_BYTES

ROUTES = ("imports",)
KEPT_AS = "hivecenter.body_file"


def body_file(request: HttpRequest) -> IO[bytes]:
    """The same file each time, at its start. It goes away with the request."""
    if KEPT_AS not in request.META:
        file = request.META[KEPT_AS] = SpooledTemporaryFile(CHUNK)  # noqa: SIM115
        while chunk := request.read(CHUNK):
            if file.tell() + len(chunk) > MAX_ARCHIVE_BYTES:
                raise too_large()
            file.write(chunk)
    request.META[KEPT_AS].seek(0)
    return request.META[KEPT_AS]
