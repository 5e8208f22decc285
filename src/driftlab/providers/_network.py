"""Reads the proxy and the trusted certificate authorities from the environment."""

import ipaddress
import os
import ssl
import urllib.request
from contextlib import suppress
from pathlib import Path

import httpx2

from driftlab.core.credentials import register_url
from driftlab.core.errors import FatalProviderError


def trusted_roots() -> ssl.SSLContext:
    variable = "SSL_CERT_FILE"
    try:
        context = httpx2.create_ssl_context()
        for variable in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
            if path := os.environ.get(variable):
                context.load_verify_locations(*((None, path) if Path(path).is_dir() else (path,)))
                break
    except OSError as error:
        raise FatalProviderError(
            f"Cannot load the trusted certificates ({error}). Check {variable}."
        ) from error
    return context


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def proxy_for(url: httpx2.URL) -> httpx2.Proxy | None:
    proxies = urllib.request.getproxies()
    scheme = url.scheme if proxies.get(url.scheme) else "all"
    if not (address := proxies.get(scheme)) or _bypasses_proxy(url, proxies.get("no", "")):
        return None
    address = address if "://" in address else f"http://{address}"
    register_url(address)
    try:
        # Desktop settings write socks:// for SOCKS 5.
        return httpx2.Proxy(address.replace("socks://", "socks5://", 1))
    except (ValueError, httpx2.InvalidURL):
        raise FatalProviderError(
            f"Cannot use the proxy in {scheme.upper()}_PROXY. Give it as http://, https://, "
            f"socks5:// or socks5h://HOST:PORT, or add {url.host} to NO_PROXY."
        ) from None


def _bypasses_proxy(url: httpx2.URL, no_proxy: str) -> bool:
    for entry in no_proxy.split(","):
        with suppress(ValueError):  # the entry, or the host, is a name
            if ipaddress.ip_address(url.host) in ipaddress.ip_network(entry.strip(), strict=False):
                return True
    return is_loopback(url.host) or bool(urllib.request.proxy_bypass(url.netloc.decode()))
