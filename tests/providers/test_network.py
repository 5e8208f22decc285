"""Time-outs, proxies, certificates and the variables that other tools already read."""

import os
import socket
import socketserver
import threading
import time
from contextlib import closing, contextmanager, suppress

import httpx2
import pytest

from driftlab.core import credentials
from driftlab.core.errors import DriftlabError, FatalProviderError, TransientError, UnreachableError
from driftlab.providers import _network
from tests.providers.support import KEY, ask, configured
from tests.standins.chat_server import ChatServer, error


@pytest.fixture(autouse=True)
def _no_ambient_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@contextmanager
def raw_server(serve):
    """A loopback server that hands each socket to `serve`. Yields its host and port."""

    def handle(sock, *_):
        with suppress(OSError):
            serve(sock)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handle) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_address[1]}"
        server.shutdown()


def reply_from(url, **settings):
    with closing(configured("openai", base_url=url, **settings)) as provider:
        provider.open()
        return ask(provider).text


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize(
    ("start", "drip"),
    [
        (b"HTTP/1.1 200 OK\r\nx-slow: ", b"a"),
        (b"", b"HTTP/1.1 102 Processing\r\n\r\n"),
        (b"HTTP/1.1 200 OK\r\ncontent-length: 9999\r\n\r\n", b" "),
    ],
    ids=["headers", "processing", "body"],
)
def test_the_time_out_bounds_a_call_that_drips(start, drip, scheme, certificate, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate[0]))

    def serve(sock):
        sock = certificate[1].wrap_socket(sock, server_side=True) if scheme == "https" else sock
        with sock:
            sock.recv(65536)
            sock.sendall(start)
            for _ in range(400):  # then it hangs up, which is another error than a time-out
                sock.sendall(drip)
                time.sleep(0.02)

    with raw_server(serve) as address, pytest.raises(TransientError, match="timed out"):
        reply_from(f"{scheme}://{address}/v1", timeout_s=0.3)


def test_the_environments_proxy_carries_all_but_loopback_calls(monkeypatch):
    with ChatServer(lambda _: "direct") as server, ChatServer(lambda _: "proxied") as proxy:
        monkeypatch.setenv("http_proxy", proxy.origin)
        assert reply_from(server.url) == "direct"
        monkeypatch.setattr(_network, "is_loopback", lambda host: False)
        assert reply_from(server.url) == "proxied"
        monkeypatch.setenv("NO_PROXY", "bank.test, 127.0.0.0/8")
        assert reply_from(server.url) == "direct"


def test_a_proxys_password_goes_to_the_proxy_and_https_is_tunnelled(monkeypatch):
    received = []

    def refuse(sock):
        received.append(sock.recv(65536).decode())
        sock.sendall(b"HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n")

    monkeypatch.setattr(_network, "is_loopback", lambda host: False)
    with ChatServer() as server, raw_server(refuse) as address:
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:hunter2@{address}")
        with pytest.raises(UnreachableError, match="through the proxy"):
            reply_from(f"https://127.0.0.1:{server.port}/v1")
    [request] = received
    assert request.startswith(f"CONNECT 127.0.0.1:{server.port} ")
    assert "Proxy-Authorization: Basic bWU6aHVudGVyMg==" in request


@pytest.mark.parametrize(
    ("host", "direct"),
    [("10.2.3.4", True), ("11.2.3.4", False), ("[fd00::1]", True), ("a.bank.test", True)],
)
def test_no_proxy_takes_names_and_ranges(host, direct, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "127.0.0.1:1")
    monkeypatch.setenv("NO_PROXY", "10.0.0.0/8,.bank.test, fd00::/8,junk/99")
    assert (_network.proxy_for(httpx2.URL(f"https://{host}:8000")) is None) == direct


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks"])
def test_a_socks_proxy_carries_the_call(scheme, monkeypatch):
    asked = []

    def socks(sock):
        sock.recv(64)
        sock.sendall(b"\x05\x00")
        asked.append(int.from_bytes(sock.recv(64)[-2:]))
        sock.sendall(b"\x05\x00\x00\x01" + bytes(6))
        with socket.create_connection(("127.0.0.1", server.port)) as onward:

            def pump(source, sink):
                with suppress(OSError):
                    while data := source.recv(65536):
                        sink.sendall(data)

            threading.Thread(target=pump, args=(onward, sock), daemon=True).start()
            pump(sock, onward)

    monkeypatch.setattr(_network, "is_loopback", lambda host: False)
    with ChatServer() as server, raw_server(socks) as address:
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://{address}")
        assert reply_from(server.url) == "A"
    assert asked == [server.port]


def test_a_proxy_that_cannot_be_used_is_named_without_its_password(monkeypatch):
    monkeypatch.setattr(_network, "is_loopback", lambda host: False)
    with ChatServer() as server, raw_server(lambda sock: sock.sendall(b"not SOCKS")) as address:
        monkeypatch.setenv("ALL_PROXY", f"socks5://{address}")
        with pytest.raises(UnreachableError, match="through the proxy"):
            reply_from(server.url)
        monkeypatch.setenv("ALL_PROXY", f"socks4://me:hunter2@{address}")
        with pytest.raises(FatalProviderError, match=r"ALL_PROXY.*socks5://") as caught:
            reply_from(server.url)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("variable", ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
def test_other_tools_certificate_bundles_are_trusted(variable, certificate, monkeypatch):
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    with ChatServer(tls=certificate[1]) as server:
        monkeypatch.setenv(variable, str(certificate[0]))
        assert reply_from(server.url) == "A"
        monkeypatch.setenv(variable, "missing.pem")
        with pytest.raises(FatalProviderError, match=f"Check {variable}"):
            reply_from(server.url)


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("gpu-box", "http://gpu-box:11434"),
        ("0.0.0.0", "http://127.0.0.1:11434"),
        ('":8080"', "http://127.0.0.1:8080"),
        ("::1", "http://[::1]:11434"),
        ("[::]:99", "http://127.0.0.1:99"),
        ("https://gpu-box/ollama/", "https://gpu-box/ollama"),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(host, url, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert configured("ollama")._endpoint == url
    monkeypatch.setenv("OLLAMA_BASE_URL", "http://127.0.0.1:1")
    assert configured("ollama")._endpoint == "http://127.0.0.1:1"


@pytest.mark.parametrize(
    ("name", "variable"),
    [("azure", "AZURE_OPENAI_AD_TOKEN"), ("anthropic", "ANTHROPIC_AUTH_TOKEN")],
)
def test_a_bearer_token_stands_in_for_a_missing_key(stand_in, name, variable, monkeypatch):
    endpoint = stand_in(name)
    monkeypatch.setenv(variable, "a-bearer-token")
    ask(endpoint.opened())
    monkeypatch.delenv(endpoint.vendor.key_variable)
    provider = endpoint.opened()
    ask(provider)

    with_key, with_token = endpoint.calls
    assert KEY in with_key.headers[endpoint.vendor.key_header]
    assert "a-bearer-token" not in str(with_key.headers)
    assert with_token.headers["authorization"] == "Bearer a-bearer-token"
    assert "api-key" not in with_token.headers
    assert credentials.redact("a-bearer-token") == credentials.REDACTED
    endpoint.answer = error(401, "Expired")
    with pytest.raises(FatalProviderError, match=variable):
        ask(provider)
    monkeypatch.delenv(variable)
    monkeypatch.delenv("ANTHROPIC_BASE_URL", raising=False)
    with pytest.raises(DriftlabError, match=f"or {variable}"):
        configured(name, base_url=endpoint.url if name == "azure" else None).check()
