"""The exceptions. Each is an UpwellError, and also the built-in type that one would expect."""


class UpwellError(RuntimeError):
    """Anything that Upwell refused or could not do."""


class InvalidError(UpwellError, ValueError):
    """Bad input. Nothing was written."""


class NotFoundError(UpwellError, ValueError):
    """No such table, version, index or file."""


class ExistsError(UpwellError, ValueError):
    """The thing to be created is already there."""


class UnsupportedError(UpwellError, NotImplementedError):
    """A feature or an option that Upwell does not implement."""


class LimitError(UpwellError, ValueError):
    """Beyond a stated limit."""


class StoreError(UpwellError, OSError):
    """The store failed, and the operation did not happen."""


class CorruptError(UpwellError):
    """Stored bytes are damaged. The message names the file."""


class BusyError(UpwellError):
    """A repair, a drop, a clean-up or a 0.1.0 writer is in the way, or a drop meets a writer."""


class FencedError(UpwellError):
    """Another writer took the shard. After `close_lsm_writers` a write claims it again."""


class ConflictError(UpwellError):
    """Other commits kept winning the race. Retry."""


class OutcomeUnknownError(UpwellError):
    """The write may or may not be stored. Read to find out."""


class ExpiredError(UpwellError):
    """The snapshot's files were cleaned up. Run the query again."""


class CancelledError(UpwellError):
    """The call was stopped, as by its timeout."""


class ClosedError(UpwellError):
    """The table or connection is closed, or the table was opened before a fork."""
