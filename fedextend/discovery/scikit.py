"""What scikit-learn and pgmpy ask of an estimator."""

import inspect
from typing import TYPE_CHECKING, Any, Self

from fedextend import options


class ScikitEstimator:
    """In place of `BaseEstimator`, whose import would take a third of a command's run."""

    if TYPE_CHECKING:

        def __init__(self, **params: Any) -> None:
            """Each estimator has its own, which only stores its arguments."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments, by name."""
        names = sorted(inspect.signature(type(self)).parameters)
        return {name: getattr(self, name) for name in names}

    def set_params(self, **params: Any) -> Self:
        """Change some of the constructor's arguments."""
        for name, value in params.items():
            options.one_of("A parameter", name, self.get_params())
            setattr(self, name, value)
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.base import BaseEstimator

        return BaseEstimator().__sklearn_tags__()

    def __repr__(self) -> str:
        parameters = inspect.signature(type(self)).parameters
        changed = [
            f"{name}={value!r}"
            for name, value in self.get_params().items()
            if repr(value) != repr(parameters[name].default)
        ]
        return f"{type(self).__name__}({', '.join(changed)})"
