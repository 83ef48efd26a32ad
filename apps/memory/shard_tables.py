"""The tables of the search index, which Django cannot describe: they are partitioned, and may be on other servers."""

PARENT = "memory_shardrow"
# `bits` holds the signs of `vector`: a sixteenth of its size, and close enough to pick what is worth comparing.
COLUMNS = """
    hive_id bigint NOT NULL, number bigint NOT NULL, audience text[] NOT NULL, federated boolean NOT NULL,
    words tsvector NOT NULL, embedded_with text NOT NULL, bits varbit, vector halfvec
"""


def parent(name: str) -> str:
    return f"CREATE TABLE {name} ({COLUMNS}) PARTITION BY HASH (hive_id, number)"


def bounds(place: int, count: int) -> str:
    return f"FOR VALUES WITH (MODULUS {count}, REMAINDER {place})"


def indexes(table: str) -> str:
    """A search by meaning reads the first index alone, for as far as vacuum has marked the table's pages."""
    return f"""
        CREATE INDEX ON {table} (hive_id, number) INCLUDE (audience, federated, embedded_with, bits);
        CREATE INDEX ON {table} USING gin (words) WITH (gin_pending_list_limit = 256);
        ALTER TABLE {table} SET (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_insert_scale_factor = 0.02)
    """


def only_partition(table: str, parent_name: str) -> str:
    return f"CREATE TABLE {table} PARTITION OF {parent_name} {bounds(0, 1)}; {indexes(table)}"


def estimated(table: str) -> str:
    """A second name for a foreign partition, under which the planner asks the other server for its estimates.

    Only then does it send a LIMIT there. The partition itself does without, or it might stop sending aggregates.
    """
    return f"{table}_estimated"
