"""Constructor arguments as settings: checked against their annotations, and remembered."""

import inspect
import sys
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, Self

import msgspec
import numpy as np

from ser.errors import UserError, unknown

Count = Annotated[int, msgspec.Meta(ge=1)]
# Far past any that is useful, so that a slip of the keys is refused before it fills the memory.
Size = Annotated[int, msgspec.Meta(ge=1, le=2**16)]  # of a filterbank, a codebook or a basis
Width = Annotated[int, msgspec.Meta(ge=1, le=2**20)]  # of a dense layer
Processes = Annotated[int, msgspec.Meta(ge=1, le=2**10)]
Natural = Annotated[int, msgspec.Meta(ge=0)]
Folds = Annotated[int, msgspec.Meta(ge=2)]
Seed = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=sys.float_info.max)]
NonNegative = Annotated[float, msgspec.Meta(ge=0, le=sys.float_info.max)]
Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
ProperFraction = Annotated[float, msgspec.Meta(ge=0, lt=1)]


def checked(name: str, value: Any, annotation: Any) -> Any:
    """`value` as the annotated type, or an error that names the setting."""
    try:
        return msgspec.convert(value.item() if isinstance(value, np.generic) else value, annotation)
    except msgspec.ValidationError as error:
        raise UserError(f"{name} cannot be {value!r}. {error}.") from None


@cache
def _signature(constructor: Callable) -> inspect.Signature:
    signature = inspect.signature(constructor)
    return signature.replace(parameters=list(signature.parameters.values())[1:])


class Configured:
    """Keeps its constructor's arguments in `settings`, from which an equal object can be built."""

    settings: dict[str, Any]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        signature = _signature(cls.__init__)
        parameters = signature.parameters
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        if not takes_any and (strange := kwargs.keys() - parameters.keys()):
            raise unknown(f"{cls.__name__} setting", min(strange), parameters)
        # Partial, because copying and unpickling call this with no arguments.
        arguments = signature.bind_partial(*args, **kwargs)
        arguments.apply_defaults()
        self = super().__new__(cls)
        self.settings = {}
        for name, value in arguments.arguments.items():
            parameter = parameters[name]
            if parameter.kind is parameter.VAR_KEYWORD:
                self.settings |= value
            elif parameter.kind is not parameter.VAR_POSITIONAL:
                # A user's class may have annotations that msgspec cannot check.
                ours = cls.__init__.__module__.startswith("ser.")
                self.settings[name] = checked(name, value, parameter.annotation) if ours else value
        return self
