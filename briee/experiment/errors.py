"""The failures that a user can put right, and that entry points print as one line."""


class InputError(ValueError):
    """Bad input: a key, a value, a file or a run folder that can't be used as given."""


class DamagedFile(InputError):
    """A stored file is missing, truncated, or no longer what was written."""


class DifferentRun(InputError):
    """A folder holds another run than the one launched. The arguments are the folder and what differs."""

    def __str__(self) -> str:
        return "{} holds a different run: {}; choose another folder".format(*self.args)


class StorageError(OSError):
    """A file could not be written; what was saved before is intact."""


class AlreadyFinished(Exception):
    """A job was started only to check a finished run against edited code, and the run still holds."""


class JobFailed(Exception):
    """A job of a sweep has failed and recorded why. Unlike its cause, this can always be pickled."""
