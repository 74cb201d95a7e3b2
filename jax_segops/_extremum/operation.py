"""What a reduction to each segment's best element asks for, and what it gives."""

import dataclasses
from typing import Self, TypeVar

from jax import Array

from jax_segops._core import arguments
from jax_segops._core.arguments import Implementation
from jax_segops._core.shapes import DType

_T = TypeVar("_T")
# It holds "indices", "values" or both, as the reduction asks.
Winners = dict[str, Array]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Reduction:
    smallest: bool = False
    skip_nan: bool = False
    with_indices: bool = True
    with_values: bool = True
    index_dtype: DType = dataclasses.field(default_factory=arguments.index_dtype)
    implementation: Implementation

    @classmethod
    def checked(cls, skip_nan: object, implementation: object, *, smallest: bool) -> Self:
        return cls(
            smallest=smallest,
            skip_nan=arguments.flag("skip_nan", skip_nan),
            implementation=arguments.implementation(implementation),
        )

    def keeping(self, *, indices: bool = True, values: bool = True) -> Self:
        return dataclasses.replace(self, with_indices=indices, with_values=values)

    def wanted(self, indices: _T, values: _T) -> dict[str, _T]:
        """Leaves out what this reduction does not ask for. XLA then drops the code for it too."""
        results = {"indices": indices} if self.with_indices else {}
        return results | ({"values": values} if self.with_values else {})

    @property
    def kernel_options(self) -> dict[str, int]:
        return {"smallest": self.smallest, "skip_nan": self.skip_nan}
