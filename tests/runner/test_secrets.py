"""A plug-in's and a sign-in's secrets stay out of everything that a run writes or says."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import pytest

import driftlab
from driftlab import Provider, ProviderError, RawResponse
from driftlab.core import credentials
from tests.support import UNTRACKED

SECRET = "in-house-4f9a1c77e0b2"


@dataclass(kw_only=True)
class InHouse(Provider):
    """Echoes whatever secret it holds: in an error, and then in replies."""

    url: str = ""
    token: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    eos_token: str = "<|endoftext|>"

    def open(self):
        self._calls = 0
        self._key = driftlab.read_secret("IN_HOUSE_LOGIN", required=False)
        return {}

    def send(self, request):
        self._calls += 1
        held = f"{self.url} {self.token} {self.headers} {self._key}"
        if self._calls == 1 and not Path("mended").exists():
            raise ProviderError(f"Refused: {held} {os.environ.get('IN_HOUSE_API_KEY')}")
        return RawResponse(f"{held} {self.eos_token}")


def run_in_house(*overrides):
    plug_in = ["provider=custom", f"provider._target_={__name__}.InHouse", "provider.model=m"]
    (outcome,) = driftlab.run([*plug_in, "task.prompt=Hi", "repeats=3", UNTRACKED, *overrides])
    return outcome


def written():
    return b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file()).decode()


@pytest.mark.parametrize(
    "setting",
    [
        f"provider.url='https://me:{SECRET}@llm.bank.test/v1'",
        f"provider.url='https://llm.bank.test/v1?access_key={SECRET}'",
        f"provider.token={SECRET}",
        f"provider.headers.X-Auth-Token={SECRET}",
    ],
)
def test_a_secret_in_a_plug_ins_settings_is_redacted_and_asked_for_again(setting):
    outcome = run_in_house(f"+{setting}", "+provider.eos_token=end-of-text")
    assert outcome.summary["trials"]["ok"] == 2
    Path("mended").touch()
    with pytest.raises(driftlab.DriftlabError, match=f"Give it again.*{setting.split('=')[0]}="):
        driftlab.resume(outcome.bundle)

    resumed = driftlab.resume(outcome.bundle, [setting])

    assert resumed.summary["trials"]["ok"] == 3
    assert SECRET not in written()
    assert '"eos_token": "end-of-text"' in written()
    assert driftlab.verify([outcome.bundle])["ok"]


def test_giving_a_secret_again_cannot_move_the_run_to_another_address():
    bundle = run_in_house(f"+provider.url='https://me:{SECRET}@one.test'").bundle
    with pytest.raises(driftlab.DriftlabError, match="only its credential may change"):
        driftlab.resume(bundle, [f"provider.url='https://me:{SECRET}@two.test'"])


def test_a_sweep_over_secrets_is_named_without_them():
    plug_in = ["provider=custom", f"provider._target_={__name__}.InHouse", "provider.model=m"]
    swept = [f"+provider.token={SECRET},other-{SECRET}", "+provider.url='a://me:pw1@b','a://c'"]
    jobs = driftlab.run([*plug_in, *swept, "task.prompt=Hi", "repeats=2", UNTRACKED], sweep=True)
    assert [job.summary["trials"]["ok"] for job in jobs] == [1] * 4
    assert SECRET not in written()
    assert "pw1" not in "".join(path.read_text() for path in Path().rglob("run.json"))


@pytest.mark.parametrize("variable", ["IN_HOUSE_LOGIN", "IN_HOUSE_API_KEY"])
def test_a_key_that_a_plug_in_reads_itself_is_redacted(variable, monkeypatch):
    monkeypatch.setenv(variable, SECRET)
    run_in_house()
    assert credentials.REDACTED in written()
    assert SECRET not in written()


def test_a_variable_that_only_looks_like_a_key_never_alters_a_reply_or_a_path(monkeypatch):
    monkeypatch.setenv("SORT_KEY", "<|endoftext|>")
    monkeypatch.setenv("DEPLOY_KEY", "/keys/deploy.pem")
    outcome = run_in_house()
    assert "None <|endoftext|>" in (outcome.bundle / "trace.jsonl").read_text()
    assert credentials.redact_urls("No /keys/deploy.pem") == "No /keys/deploy.pem"


def test_a_secret_that_would_be_part_of_the_request_is_refused():
    with pytest.raises(driftlab.DriftlabError, match="would be written to the bundle"):
        run_in_house(f"+provider.params.token={SECRET}")


def test_a_missing_secret_is_named():
    with pytest.raises(driftlab.DriftlabError, match="IN_HOUSE_LOGIN is not set"):
        driftlab.read_secret("IN_HOUSE_LOGIN")
