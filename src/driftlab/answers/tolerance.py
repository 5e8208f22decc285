"""Compares two numbers within a tolerance."""

Number = int | float
# A percentage that an expected figure may be missed by. At 0 only rounding is forgiven, and at None
# not even that.
Tolerance = float | None


def is_close(a: Number, b: Number, tolerance_pct: float = 0.0) -> bool:
    """Whether two numbers differ only by float noise, or by a share of the larger one."""
    if a == b:
        return True
    gap, size = abs(a - b), max(abs(a), abs(b))
    if isinstance(a, float) or isinstance(b, float):
        # Sums that cancel leave dust instead of zero. Otherwise noise is relative, and stays
        # far below a cent until a float can no longer hold cents.
        noise = 1e-9 if 0 in (a, b) else max(1e-14 * size, min(1e-9 * size, 1e-4))
        if gap <= noise:
            return True
    same_sign = min(a, b) > 0 or max(a, b) < 0
    return same_sign and gap * 100 <= tolerance_pct * size * (1 + 1e-12)
