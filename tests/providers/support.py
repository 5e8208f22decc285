"""Builds providers from their shipped configs, as a run does."""

import pkgutil

import yaml
from pydantic import TypeAdapter

import driftlab
from driftlab.core.records import Message, Request
from driftlab.core.resources import CONF
from driftlab.protocols.replies import read_reply

KEY = "not-a-real-key-0123456789"


def configured(config, **overrides):
    section = yaml.safe_load((CONF / "provider" / f"{config}.yaml").read_text()) | overrides
    return TypeAdapter(pkgutil.resolve_name(section.pop("_target_"))).validate_python(section)


def question(prompt="Hello", *, system=None, **settings):
    messages = (Message("system", system),) if system else ()
    settings = {"temperature": 0, "max_tokens": 16} | settings
    return Request((*messages, Message("user", prompt)), **settings)


def run_at(endpoint, *overrides):
    """The outcome of asking a vendor's stand-in one prompt twice, with the shipped settings."""
    place = [f"provider={endpoint.name}", f"provider.base_url={endpoint.url}"]
    small = ["task.prompt=Hi", "repeats=2", "retry.backoff_s=0", "tracking.enabled=false"]
    (outcome,) = driftlab.run([*place, *small, *overrides])
    return outcome


def ask(provider, request=None):
    raw = provider.send(provider.prepare(request or question()))
    return read_reply(provider.reply_format, raw)
