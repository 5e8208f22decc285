"""Tools with effects that a test can see: a payment is a line of `ledger.txt`."""

import os
import signal
from itertools import count
from pathlib import Path

_rates = count(1)


def pay(amount, note=""):
    with Path("ledger.txt").open("a") as ledger:
        ledger.write(f"{amount}\n")
    if Path("die-in-pay").exists() and len(ledger_lines()) == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    if amount > 1000:
        raise ValueError("over the limit")
    if amount == 408:
        raise TimeoutError
    return object() if amount == 13 else {"paid": amount}


async def rate():
    return f"{next(_rates) % 2 + 4}%"


def ledger_lines():
    return Path("ledger.txt").read_text().split() if Path("ledger.txt").exists() else []
