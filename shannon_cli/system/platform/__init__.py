"""Platform-specific calls. `posix` and `windows` define the same names.

Only modules of `system` import this package. They contain the platform-independent logic.
"""

import sys

if sys.platform == "win32":
    from shannon_cli.system.platform import windows as native
else:
    from shannon_cli.system.platform import posix as native

__all__ = ["native"]
