"""Parsing and normalization of a server's base URL."""

from ipaddress import ip_address
from urllib.parse import urlsplit

from shannon_cli.core.errors import UsageError

DEFAULT_URL = "https://api.shannon-ai.com/v1"
_DEFAULT_PORTS = {"http": 80, "https": 443}


class Address:
    def __init__(self, base_url: str) -> None:
        """Raise UsageError for an invalid `base_url`. It may contain a key, so is never quoted."""
        try:
            url = urlsplit(base_url.strip())
            default_port = _DEFAULT_PORTS[url.scheme]
            self.port = url.port or default_port
            self.host = (url.hostname or "").encode("idna").decode()
            if not self.host or any(character in url.netloc for character in "\\ *"):
                raise ValueError
        except (ValueError, KeyError):
            raise UsageError("invalid base URL", f"Example: {DEFAULT_URL}") from None
        if "@" in url.netloc:
            raise UsageError("the base URL must not contain credentials", "Use an API key instead.")
        self.is_secure = url.scheme == "https"
        self.netloc = url.netloc
        self.path = url.path.rstrip("/")
        self._url = url._replace(path=self.path, fragment="")
        host = f"[{self.host}]" if ":" in self.host else self.host
        self.origin = f"{url.scheme}://{host}:{self.port}"
        self.normalized_url = self.origin + self.path  # identical for equivalent URLs
        self.public_url = self._url._replace(query="").geturl()  # a query may contain a key

    def build_url(self, path: str = "") -> str:
        return self._url._replace(path=self.path + path).geturl()


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
