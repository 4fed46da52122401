"""The cells of a placeholder. NaN would not do: several searches take it and find no edges."""

from typing import NoReturn

from fedextend.callers import frames_in
from fedextend.errors import OptionError


class NoData:
    """A cell that raises as soon as it is sorted, counted, converted or computed with."""

    def __init__(self, message: str) -> None:
        self._message = message

    def refuse(self, *_: object) -> NoReturn:
        raise OptionError(self._message)

    __hash__ = __bool__ = __float__ = __int__ = __complex__ = __abs__ = __neg__ = refuse
    # Not == and !=, by which scikit-learn looks for NaN.
    __lt__ = __le__ = __gt__ = __ge__ = refuse
    __add__ = __sub__ = __mul__ = __truediv__ = __pow__ = refuse
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = conjugate = refuse

    def __repr__(self) -> str:
        # Each test of causal-learn's starts by hashing the text of its data. Some then call
        # np.isnan, which would fail without asking the cell.
        if any(frames_in("causallearn.utils.cit")):
            self.refuse()
        return "<no data>"
