"""Numbers as a reader expects them, in every message, table and report."""

import math

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def number(value: float, digits: int = 3) -> str:
    """To so many significant digits, with no exponent at everyday sizes.

    >>> number(1543.2), number(-0.09264), number(3e-12)
    ('1,543', '-0.0926', '3.0×10⁻¹²')
    """
    if not math.isfinite(value):
        return "unknown" if math.isnan(value) else "∞" if value > 0 else "-∞"
    if value and not 1e-4 <= abs(value) < 1e9:
        mantissa, exponent = f"{value:.{max(digits - 2, 1)}e}".split("e")
        return f"{mantissa}×10{str(int(exponent)).translate(_SUPERSCRIPTS)}"
    decimals = digits - 1 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:,.{max(decimals, 0)}f}"


def round_number(value: float) -> str:
    """One that was chosen, as for an axis, and so needs no zeros to show its precision.

    >>> round_number(2e6), round_number(0.1 + 0.2)
    ('2,000,000', '0.3')
    """
    return f"{value:,.12g}" if 1e-4 <= abs(value) < 1e9 else number(value + 0.0)
