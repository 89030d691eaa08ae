"""The errors by which a back end says more than that it failed."""

from typing import Literal

# Why a request failed, as culpa is told. "missing" is a framework that is not installed.
Cause = Literal["error", "unsupported", "crash", "memory", "bad", "skip", "setup", "missing"]


class SetupError(Exception):
    """The back end cannot work here, whatever the model: a device or a licence is missing, say."""

    # culpa goes by this and not by the class, of which a worker or a reproducer has its own copy.
    culpa_cause: Cause = "setup"


class SkipError(Exception):
    """This program could not be tried, which says nothing about its ops."""

    culpa_cause: Cause = "skip"


class RejectedError(Exception):
    """A back end that only judges has found the program bad."""

    culpa_cause: Cause = "bad"
