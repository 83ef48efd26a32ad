"""What the commands and the server must agree on: the limits that both check, and words that one looks for."""

MAX_ARCHIVE_BYTES = 512 * 2**20
MAX_BODY_BYTES = 8 * 2**20
MAX_DIFF_BYTES = 2 * 2**20

# A worker begins its refusal of a merge with these words, and the server then knows to try again by itself.
BASE_FAILS = "The base fails its own checks"
GITHUB_AWAY = "GitHub is not answering just now"
