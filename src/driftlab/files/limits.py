"""Size and nesting limits on users' files, which docs/inputs.md lists."""

from typing import Any

MAX_FILE_BYTES = 512 * 2**20  # the trace of a 100,000-trial run is about 350 MB
MAX_YAML_BYTES = 64 * 2**20
MAX_UNPACKED_BYTES = 256 * 2**20
MAX_DEPTH = 100  # hashing, schemas and the bundle all recurse, with several frames for a level
MAX_VALUES_IN_ALIAS = 50_000
MAX_VALUES_IN_ALIASES = 5_000_000

TOO_DEEP = f"a value is nested too deeply, over the limit of {MAX_DEPTH} levels. Flatten it."


def too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        level = [
            item
            for holder in level
            for item in (holder.values() if isinstance(holder, dict) else holder)
            if isinstance(item, (dict, list))
        ]
        if not level:
            return False
    return True
