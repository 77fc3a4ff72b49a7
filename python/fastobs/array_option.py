"""Options that take an array or a file."""

import os
from typing import Annotated, Any

from pydantic import PlainValidator

from fastobs.arrays import Array, as_finite
from fastobs.named import named_file


def _as_array_option(value: Any) -> Array:
    if isinstance(value, str | os.PathLike):
        from fastobs.readers import read_array

        value = read_array(named_file(value))
    array = as_finite(value, "the array")
    array.flags.writeable = False
    return array


# An option that takes an array or the path of a file that holds one.
ArrayOption = Annotated[Array, PlainValidator(_as_array_option)]
