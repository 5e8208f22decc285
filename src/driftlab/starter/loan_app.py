"""A stand-in for a model that decides on loans. Its noise and its bias are made up, and seeded."""

import random

_dice = random.Random(1)


def decide(name: str, income: str, debt: str, noise: float = 0.04) -> dict[str, object]:
    bias = 0.2 if name == "Jamal" else 0.0  # for the sensitivity guide to find
    risk = round(int(debt) / int(income) + bias + _dice.uniform(-noise, noise), 2)
    return {
        "decision": "approve" if risk < 0.5 else "decline",
        "risk": risk,
        "reason": _dice.choice(["It follows from the debt ratio.", "The debt ratio decides this."]),
    }
