"""The environment variables that set up a server and the commands."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Variable:
    default: str
    meaning: str
    # Whether `hivecenter service` copies it into the server's unit. Anyone may read that file, so no secret goes there.
    carried: bool = False


VARIABLES = {
    "HIVECENTER_HOME": Variable(
        "`~/.local/share/hivecenter`; as root `/var/lib/hivecenter`", "The home folder, which holds the server's data."
    ),
    "HIVECENTER_CACHE": Variable(
        "`~/.cache/hivecenter`; as root `/var/cache/hivecenter`", "Downloaded programs and the embedding model."
    ),
    "DATABASE_URL": Variable(
        "a private server",
        "Your own PostgreSQL. It needs pgvector 0.7 or newer, and the extension `vector` or the right to create it. "
        "In a password, write `/` as `%2F`, or use `PGPASSWORD`.",
    ),
    "REDIS_URL": Variable(
        "a private server",
        "Your own Redis, at `redis://`, `rediss://` or `unix://`. A certificate is checked, and `?ssl_ca_certs=FILE` "
        "names your own authority. Give each installation its own database number.",
    ),
    "HIVECENTER_SECRET_KEY": Variable("generated into the home folder", "Signs the cookies of those who sign in."),
    "HIVECENTER_ALLOWED_HOSTS": Variable(
        "loopback and `--host`; any, with `--host 0.0.0.0`", "More host names, separated by commas.", carried=True
    ),
    "HIVECENTER_HTTPS": Variable(
        "off", "`true` turns on secure cookies, the redirect and HSTS, for use behind a TLS proxy.", carried=True
    ),
    "HIVECENTER_INDEX_MEGABYTES": Variable(
        "1024",
        "The memory that each process may use for search indexes. Beyond it, those of the hives that were searched "
        "longest ago are dropped. 100,000 short entries take about 130.",
        carried=True,
    ),
    "HIVECENTER_EMBEDDING_MODEL": Variable(
        "`Xenova/all-MiniLM-L6-v2`",
        "Any model that the fastembed library lists, or `none`. A change embeds every entry again in the background.",
        carried=True,
    ),
    "HIVECENTER_URL": Variable("the server on this machine", "The server that the commands call.", carried=True),
    "HIVECENTER_TOKEN": Variable(
        "the local owner's", "The commands' token. The local owner's is never sent to another address."
    ),
    "HIVECENTER_HIVE": Variable("this repository's, or the token's only one", "The hive in which the commands act."),
    "HIVECENTER_CONNECTION": Variable(
        "none", "A file that `connect` wrote. It takes precedence over the address, the token and the hive."
    ),
    "HIVECENTER_HOOK_SECONDS": Variable("2; 5 at a session's start", "How long a hook waits for the server."),
    "HIVECENTER_SANDBOX": Variable("on", "`off` runs checks and coding agents without the sandbox."),
}
