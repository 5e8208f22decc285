from contextlib import ExitStack, closing

import pytest

from driftlab.providers import openai as openai_provider
from tests.providers.support import KEY, configured
from tests.standins.chat_server import ChatServer, Response, error
from tests.standins.vendors import (
    URL_VARIABLES,
    VENDORS,
    loopback_tls,
    set_up_response,
    with_responses_api,
)
from tests.standins.watsonx_sign_in import SignInService


class Endpoint:
    """A vendor's stand-in, over TLS, and providers that are pointed at it.

    A request that breaks the vendor's rules gets a 400, and fails the test that sent it.
    """

    def __init__(self, name, api, tls, stack):
        self.name = name
        self.vendor = with_responses_api(VENDORS[name]) if api == "responses" else VENDORS[name]
        self.answer = Response(self.vendor.body("A"))  # or a function of the request
        self.sign_in = SignInService(KEY)
        self.set_up = lambda request: self.sign_in(request) or set_up_response(request)
        self.broken_rules = []
        self.server = stack.enter_context(ChatServer(self._respond, tls=tls))
        self.url = self.server.origin + self.vendor.base_path
        self._stack = stack
        stack.callback(self._require_no_broken_rule)

    @property
    def calls(self):
        return [request for request in self.server.requests if self._is_call(request)]

    def provider(self, **settings):
        if settings.get("base_url"):
            settings = {"api_key_env": self.vendor.key_variable} | settings
        provider = configured(self.name, **{"base_url": self.url} | settings)
        return self._stack.enter_context(closing(provider))

    def opened(self, **settings):
        provider = self.provider(**settings)
        provider.open()
        return provider

    def _is_call(self, request):
        return request.path.partition("?")[0].endswith(self.vendor.route)

    def _respond(self, request):
        if not self._is_call(request):
            return self.set_up(request)
        if self.name == "watsonx" and (refusal := self.sign_in.refusal(request)):
            return refusal
        if broken := list(self.vendor.rules(request)):
            self.broken_rules += broken
            return error(400, broken[0])
        return self.answer(request) if callable(self.answer) else self.answer

    def _require_no_broken_rule(self):
        assert not self.broken_rules, f"{self.name} would refuse a request"


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    authority = tmp_path_factory.mktemp("tls") / "authority.pem"
    return authority, loopback_tls(authority)


@pytest.fixture
def stand_in(certificate, monkeypatch):
    authority, tls = certificate
    monkeypatch.setenv("SSL_CERT_FILE", str(authority))
    monkeypatch.setenv("WATSONX_PROJECT_ID", "project-1")
    # So that the stand-in is sent the very body that OpenAI's own host is.
    monkeypatch.setattr(openai_provider, "_OPENAI_MODEL_HOSTS", ("127.0.0.1",))
    with ExitStack() as stack:

        def start(name, api=None):
            monkeypatch.setenv(VENDORS[name].key_variable, KEY)
            endpoint = Endpoint(name, api, tls, stack)
            monkeypatch.setenv(URL_VARIABLES[name], endpoint.url)  # so that it is sent the key
            return endpoint

        yield start
