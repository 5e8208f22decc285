"""A scripted model that calls tools, in each vendor's form, and holds requests to their rules.

A script gets what the model has heard so far, and returns text or a list of (tool, arguments).
"""

import json
import uuid
from functools import partial
from typing import NamedTuple

from tests.standins.chat_server import Response, completion, error
from tests.standins.vendors import VENDORS, responses_body


class Heard(NamedTuple):
    said: list  # the user's messages
    results: list  # of the tools, as text
    number: int  # of the request

    @property
    def prompt(self):
        return self.said[0]


class AgentModel:
    def __init__(self, script, vendor="openai"):
        self.script, self.vendor, self.turns = script, vendor, []
        forms = {"anthropic": _Anthropic, "gemini": _Gemini, "ollama": _Ollama}
        self.form = (forms | {"responses": _Responses}).get(vendor, _OpenAI)

    def __call__(self, request):
        try:
            said, results = self.form.read(request.json, self.turns)
        except AssertionError as broken:
            return error(422, f"The history is not as it must be: {broken}")
        move = self.script(Heard(said, results, request.number))
        if isinstance(move, Response):
            return move
        calls = [] if isinstance(move, str) else move
        text = "" if calls else move
        fresh = {"id": (id_ := uuid.uuid4().hex), "responseId": id_}
        bodies = {"openai": partial(completion, model="m"), "responses": responses_body}
        body = (bodies.get(self.vendor) or VENDORS[self.vendor].body)(text)
        body |= {key: value for key, value in fresh.items() if key in body}
        self.turns.append(self.form.write(body, calls))
        return Response(body)


def _id():
    return f"call_{uuid.uuid4().hex[:12]}"


class _OpenAI:
    @staticmethod
    def write(body, calls):
        message = body["choices"][0]["message"]
        if calls:
            texts = [(n, a if isinstance(a, str) else json.dumps(a, indent=1)) for n, a in calls]
            message["content"] = None
            message["tool_calls"] = [
                {"id": _id(), "type": "function", "function": {"name": n, "arguments": a}}
                for n, a in texts
            ]
        return message

    @staticmethod
    def read(body, turns):
        said, results, open_calls = [], [], []
        for message in body["messages"]:
            if message["role"] == "tool":
                assert message["tool_call_id"] == open_calls.pop(0), "a result's id"
                results.append(message["content"])
                continue
            assert not open_calls, "a call has no result"
            open_calls = [call["id"] for call in message.get("tool_calls", ())]
            assert message["role"] != "assistant" or message in turns, "the turn was altered"
            said += [message["content"]] * (message["role"] == "user")
        assert not open_calls, "a call has no result"
        return said, results


class _Responses:
    @staticmethod
    def write(body, calls):
        thought = {"type": "reasoning", "id": _id(), "summary": [], "encrypted_content": _id()}
        made = [
            {"type": "function_call", "id": _id(), "call_id": _id(), "name": name}
            | {"arguments": json.dumps(given, indent=1), "status": "completed"}
            for name, given in calls
        ]
        body["output"] = [thought, *(made or body["output"])]
        return body["output"]

    @staticmethod
    def read(body, turns):
        said, results, open_calls, items = [], [], [], list(body["input"])
        while items:
            if "id" in items[0]:
                turn = next((turn for turn in turns if items[: len(turn)] == turn), None)
                assert turn and not open_calls, "the turn was altered"
                open_calls = [item["call_id"] for item in turn if "call_id" in item]
                del items[: len(turn)]
            elif (item := items.pop(0)).get("type") == "function_call_output":
                assert item["call_id"] == open_calls.pop(0), "a result's id"
                results.append(item["output"])
            elif item["role"] == "user":
                said.append(item["content"])
        assert not open_calls, "a call has no result"
        return said, results


class _Ollama:
    @staticmethod
    def write(body, calls):
        body["created_at"] = _id()
        made = [{"function": {"name": name, "arguments": given}} for name, given in calls]
        body["message"] |= {"thinking": "Hm.", "tool_calls": made} if calls else {}
        return body["message"]

    @staticmethod
    def read(body, turns):
        messages, names = body["messages"], []
        for message in messages:
            if message["role"] == "assistant":
                assert message in turns, "the turn was altered"
                names = [call["function"]["name"] for call in message.get("tool_calls", ())]
            elif message["role"] == "tool":
                assert message["tool_name"] == names.pop(0), "a result's name"
        return ([m["content"] for m in messages if m["role"] == role] for role in ("user", "tool"))


class _Anthropic:
    @staticmethod
    def write(body, calls):
        if calls:
            thinking = {"type": "thinking", "thinking": "", "signature": _id()}
            uses = [{"type": "tool_use", "id": _id(), "name": n, "input": a} for n, a in calls]
            body |= {"content": [thinking, *uses], "stop_reason": "tool_use"}
        return body["content"]

    @staticmethod
    def read(body, turns):
        assert all("input_schema" in tool for tool in body.get("tools", ())), "a tool's schema"
        said, results, ids = [], [], []
        for message in body["messages"]:
            content = message["content"]
            if message["role"] == "assistant":
                assert content in turns, "the turn was altered"
                ids = [block["id"] for block in content if block["type"] == "tool_use"]
            elif ids:
                assert [block["tool_use_id"] for block in content] == ids, "the results' ids"
                results += [block["content"] for block in content]
            else:
                said.append(content)
        return said, results


class _Gemini:
    @staticmethod
    def write(body, calls):
        content = body["candidates"][0]["content"]
        if calls:
            content["parts"] = [
                {"functionCall": {"id": _id(), "name": n, "args": a}} for n, a in calls
            ]
            content["parts"][0]["thoughtSignature"] = _id()
        return content

    @staticmethod
    def read(body, turns):
        from google.genai import types

        for tool in body.get("tools", ()):
            types.Tool.model_validate(tool)
        said, results, calls = [], [], []
        for turn in body["contents"]:
            parts = turn["parts"]
            if turn["role"] == "model":
                assert turn in turns, "the turn was altered"
                calls = [part["functionCall"] for part in parts if "functionCall" in part]
            elif calls:
                answers = [types.FunctionResponse(**part["functionResponse"]) for part in parts]
                assert [(a.id, a.name) for a in answers] == [(c["id"], c["name"]) for c in calls]
                results += [next(iter(answer.response.values())) for answer in answers]
            else:
                said.append(parts[0]["text"])
        return said, results
