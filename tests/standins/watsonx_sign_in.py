"""The sign-in services of IBM Cloud, watsonx on AWS and Cloud Pak for Data, on one host."""

import base64
import json
import time
from urllib.parse import parse_qsl

from tests.standins.chat_server import Response

USERNAME = "analyst"


def jwt(life_s, number):
    claims = json.dumps({"exp": int(time.time()) + life_s, "n": number})
    return f"e30.{base64.urlsafe_b64encode(claims.encode()).decode().rstrip('=')}.unsigned"


def watsonx_error(status, code, message):
    return Response({"errors": [{"code": code, "message": message}]}, status)


class SignInService:
    """Gives tokens for `secret` alone, and knows which of them are still good."""

    def __init__(self, secret):
        self.secret = secret
        self.life_s = 3600
        self.cpd_version = "5.2.1"  # None: the route is not offered
        self.iam = False  # whether the cluster takes passwords through its identity provider
        self.expiries = {}

    def __call__(self, request):
        """The answer to a request of the sign-in, or None if it is not one."""
        is_json = request.body and request.headers.get("content-type") == "application/json"
        given = request.json if is_json else dict(parse_qsl(request.body.decode()))
        is_user = given.get("username") == USERNAME
        match request.path.partition("?")[0]:
            case "/identity/token":
                as_asked = given.get("grant_type") == "urn:ibm:params:oauth:grant-type:apikey"
                return self._grant("access_token", as_asked and given.get("apikey"))
            case "/api/2.0/apikeys/token":
                return self._grant("token", is_json and given.get("apikey"))
            case "/ml/wml_services/v2/version" if self.cpd_version:
                return Response({"version": self.cpd_version})
            case "/icp4d-api/v1/authorize":
                password = not self.iam and given.get("password")
                return self._grant("token", is_user and given.get("api_key", password))
            case "/idprovider/v1/auth/identitytoken" if self.iam:
                if is_user and given.get("password") == self.secret:
                    return Response({"access_token": "identity-token", "expires_in": self.life_s})
                return Response({"error": "invalid_grant"}, 400)
            case "/v1/preauth/validateAuth" if request.headers.get("iam-token") == "identity-token":
                return self._grant("accessToken", self.secret)
        return None

    def issue(self):
        token = jwt(self.life_s, len(self.expiries))
        self.expiries[token] = time.time() + self.life_s
        return token

    def expire_all(self):
        self.expiries = dict.fromkeys(self.expiries, 0)

    def refusal(self, request):
        """The 401 for an inference call whose token is not good, or None."""
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme == "Basic":  # a gateway's own credentials
            return None
        if token not in self.expiries:
            return watsonx_error(401, "authentication_token_not_valid", "Invalid token")
        if self.expiries[token] < time.time():
            return watsonx_error(401, "authentication_token_expired", "Token has expired")
        return None

    def _grant(self, field, secret):
        if secret != self.secret:
            return Response({"errorMessage": f"{secret} could not be found"}, 400)
        return Response({field: self.issue()})
