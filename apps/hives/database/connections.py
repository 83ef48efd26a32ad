from django.db import connection


def release_connection() -> None:
    """Hand this thread's connection back to the pool before something slow."""
    if not connection.in_atomic_block:
        connection.close()
