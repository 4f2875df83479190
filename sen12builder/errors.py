"""What can go wrong, sorted by what the caller should do about it."""


class Sen12Error(Exception):
    """The base of every error that this package raises on purpose."""


class InputError(Sen12Error, ValueError):
    """A setting or a file is wrong. The message says how to correct it."""


class DamagedError(Sen12Error):
    """A stored site fails its checksums or lacks a part. `fault` is the message without the advice."""

    def __init__(self, message: str, fault: str = "") -> None:
        super().__init__(message)
        self.fault = fault or message


class ChangedError(Sen12Error):
    """A site was changed or removed while it was being read. Nothing is damaged: open the dataset again."""


class StorageError(Sen12Error):
    """The dataset's disk or bucket cannot be read or written."""


class SourceLostError(Sen12Error):
    """A provider's file is gone or corrupt for good, so the frame that needs it is dropped."""


class RefusedError(Sen12Error):
    """A provider turns a request down, so the site fails. It is an `outage` unless files like it were served."""

    outage = True


class UnavailableError(RefusedError):
    """A provider kept failing in a way that may pass, so the site fails and a rerun can finish it."""


class UnknownHostError(UnavailableError):
    """A host has never answered, so its address may be wrong."""


class NetworkError(RefusedError):
    """This machine's proxy, certificates or limits stand between it and a provider. Every site would fail."""


class DatasetWarning(UserWarning):
    """A dataset opens, but without some of its sites."""
