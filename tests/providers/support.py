"""Builds providers from their shipped configs, as a run does."""

import pkgutil

import yaml
from pydantic import TypeAdapter

from driftlab.records import Message, Request
from driftlab.replies import read_reply
from driftlab.resources import CONF

KEY = "not-a-real-key-0123456789"


def configured(config, **overrides):
    section = yaml.safe_load((CONF / "provider" / f"{config}.yaml").read_text()) | overrides
    return TypeAdapter(pkgutil.resolve_name(section.pop("_target_"))).validate_python(section)


def question(prompt="Hello", *, system=None, **settings):
    messages = (Message("system", system),) if system else ()
    settings = {"temperature": 0, "max_tokens": 16} | settings
    return Request((*messages, Message("user", prompt)), **settings)


def ask(provider, request=None):
    raw = provider.send(provider.prepare(request or question()))
    return read_reply(provider.reply_format, raw)
