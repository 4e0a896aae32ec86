"""Every refusal is an `Error`, and also the built-in exception that a caller would expect."""


class Error(Exception):
    """The base of everything that bitgrove raises on purpose."""


class ModelError(Error, ValueError):
    """A model is damaged, inconsistent or beyond a stated limit."""


class UnsupportedError(Error, NotImplementedError, ValueError):
    """Something is valid in its own library, but cannot be compiled exactly."""


class InputError(Error, ValueError):
    """Data has the wrong shape, columns or contents."""


class ArgumentTypeError(Error, TypeError):
    """An argument is of a kind that the function does not take."""


class OptionError(Error, ValueError):
    """An option is unknown or has a value that cannot be used."""


class OutOfRangeError(Error, IndexError):
    """An index lies outside its table."""


class MissingAttributeError(Error, AttributeError):
    """A model lacks a method or an attribute, as its source does."""


class ScratchMemoryError(Error, MemoryError):
    """A call needs more scratch memory than the system gives."""


class DeviceError(Error, RuntimeError):
    """A GPU or its driver is absent, too old, or failed."""


class DeviceMemoryError(DeviceError, MemoryError):
    """A GPU has too little free memory."""


class FileError(Error, OSError):
    """A file cannot be read or written."""


class MissingFileError(FileError, FileNotFoundError):
    """A file does not exist."""
