"""The errors that hprof raises. Each message is one line that names the cause."""


class Error(Exception):
    """Something that hprof was asked to do could not be done."""


class ConfigError(Error, ValueError):
    """A config file, variable or option is wrong."""


class DumpError(Error):
    """A dump or recorder file can't be written or read."""
