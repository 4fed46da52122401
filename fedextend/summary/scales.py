"""Which columns the summary takes on a log-like scale.

The first round also sums four percentiles of each number. A column whose tail is over 2.1 times as
long as its middle, as in a lognormal of skewness 3, is first passed through asinh((x − origin) /
unit). That is a logarithm far from the origin, and straight through it. The origin is zero if that
evens the tails, and always at guarded sites; otherwise it is Johnson's, from the percentiles
(Slifker and Shapiro, 1980).
"""

from collections.abc import Collection, Mapping

from fedextend import catalogue
from fedextend.errors import listed
from fedextend.federation.federation import Federation
from fedextend.federation.quality.shapes import Bend, Shape, about_extremes


def bends_for(federation: Federation, shapes: Mapping[int, Shape]) -> dict[int, Bend]:
    """As a codebook says, or else for the very skewed. Notes those, and extremes in the rest."""
    names, stated = federation.schema.names, _stated(federation)
    guarded = federation.policies.are_guarded
    bends = {
        column: shape.bend(about_zero=guarded or column in stated)
        for column, shape in shapes.items()
        if stated.get(column, "log" if shape.is_skewed else "linear") == "log"
    }
    if chosen := tuple(names[column] for column in bends if column not in stated):
        text = (
            f"Column {listed(chosen)} is very skewed, so its links were sought on a log-like "
            'scale. Effects stay in its own units. To choose, give it scale = "log" or "linear" in '
            "a codebook."
        )
        federation.notes.add(catalogue.LOG_SCALE(text, chosen))
    note_no_log_scale(federation, bends, "the sites have too few values to show its shape")
    federation.notes.add(
        *about_extremes(names, {c: shape for c, shape in shapes.items() if c not in bends})
    )
    return bends


def note_no_log_scale(federation: Federation, bent: Collection[int], why: str) -> None:
    asked = (c for c, scale in _stated(federation).items() if scale == "log" and c not in bent)
    if names := tuple(federation.schema.names[column] for column in asked):
        text = (
            f"Column {listed(names)} is not on the log scale that its codebook asks for: {why}. "
            "Take its logarithm in the files."
        )
        federation.notes.add(catalogue.LOG_SCALE(text, names))


def _stated(federation: Federation) -> dict[int, str]:
    captions = federation.agreement.captions.items()
    scales = {name: caption.scale for name, caption in captions if caption.scale}
    return {k: scales[name] for k, name in enumerate(federation.schema.names) if name in scales}
