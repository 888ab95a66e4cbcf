"""Process-wide settings, which the command line may change and the library may not."""

import sys

_TARGET_OPEN_FILE_LIMIT = 8192


def prepare_process_for_tools() -> None:
    """Call before tools start. Raises the open-file limit and silences logging and warnings."""
    import logging

    _raise_open_file_limit()
    # Without a root handler, log records and warnings of the MCP SDK's dependencies go to stderr.
    root_logger = logging.getLogger()
    if not root_logger.handlers:
        root_logger.addHandler(logging.NullHandler())
    logging.captureWarnings(True)


def _raise_open_file_limit() -> None:
    """The POSIX default of 256 or 1024 is too low for the pipes of many concurrent tools."""
    if sys.platform != "win32":
        import resource

        soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        target_limit = _TARGET_OPEN_FILE_LIMIT
        if hard_limit != resource.RLIM_INFINITY:
            target_limit = min(target_limit, hard_limit)
        if soft_limit != resource.RLIM_INFINITY and soft_limit < target_limit:
            resource.setrlimit(resource.RLIMIT_NOFILE, (target_limit, hard_limit))
