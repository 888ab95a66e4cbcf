"""Direct access to the files of a test's log."""


def get_log_path(shannon):
    return shannon.home / ".local/state/shannon/log.sqlite"


def read_log_bytes(shannon):
    """Return the contents of the database and its write-ahead log."""
    return b"".join(file.read_bytes() for file in get_log_path(shannon).parent.glob("*"))
