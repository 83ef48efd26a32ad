"""Limits that a command checks before it sends, and the server again."""

MAX_ARCHIVE_BYTES = 512 * 2**20
MAX_BODY_BYTES = 8 * 2**20
MAX_DIFF_BYTES = 2 * 2**20
