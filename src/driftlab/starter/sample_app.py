"""A stand-in for your application, with no model in it. Call your own from `answer`."""

import random

FACTS = {
    "return": "You have 30 days to return it.",
    "delivery": "Delivery costs $4.95.",
    "warranty": "The warranty lasts 2 years.",
}


def answer(prompt: str) -> str:
    """The wording varies and the answer does not, so the report has a difference to show."""
    facts = (fact for topic, fact in FACTS.items() if topic in prompt.lower())
    return random.choice(["", "Thanks for asking. "]) + next(facts, "I do not know.")
