class CommandFailed(Exception):
    """A command cannot go on. The message names the cause and the remedy, and is shown without a traceback."""
