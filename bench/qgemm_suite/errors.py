"""The ways in which a run, or one timing in it, can fail."""


class InputError(Exception):
    """The command line, or a file that it names, is at fault."""


class RunError(Exception):
    """The input was good, but the card, a kernel or a library failed."""


class LostError(RunError):
    """The process that failed cannot be used again."""


class UnavailableError(RunError):
    """A library cannot be loaded, so it can time nothing."""
