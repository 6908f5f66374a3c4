"""The errors that davnet raises on purpose. The command line prints them without a traceback."""

from pydantic import ValidationError


class DavnetError(Exception):
    """A failure whose message tells the user what to change."""


class InputError(DavnetError, ValueError):
    """A file, array or setting cannot be used."""


class TrainingDivergedError(DavnetError, ArithmeticError):
    """A loss or gradient stopped being finite."""


def field_faults(error: ValidationError) -> list[str]:
    """Each fault as ``path.to.field: cause``, without pydantic's dumps and links."""
    return [f"{'.'.join(map(str, fault['loc'])) or error.title}: {fault['msg']}" for fault in error.errors()]
