import json
from pathlib import Path

from tests.standins.agent_model import AgentModel
from tests.support import run_with

AMOUNT = {"amount": {"type": "number"}, "note": {"type": "string"}}
TOOLS = [
    {"name": "balance", "description": "The balance.", "result": {"balance": 90}},
    {"name": "rate", "function": "tests.standins.bank_tools:rate"},
    {
        "name": "pay",
        "parameters": {"type": "object", "properties": AMOUNT, "required": ["amount"]},
        "function": "tests.standins.bank_tools:pay",
        "writes": True,
        "ignore_arguments": ["note"],
    },
]
LOOK = [("balance", {})]


def pay(amount, **more):
    return [("pay", {"amount": amount, **more})]


def tools_file(tools=TOOLS):
    Path("tools.json").write_text(json.dumps(tools))
    return "task.tools=tools.json"


def agent_settings():
    return ["task=agent", tools_file(), "task.prompt=Pay my bill"]


def in_steps(*trials):
    """A script for trials made one at a time, each a list of moves. It goes round them."""
    moves = [move for trial in trials for move in trial]
    return lambda heard: moves[heard.number % len(moves)]


def run_agent(script, *overrides):
    return run_with(AgentModel(script), *agent_settings(), "repeats=4", *overrides)
