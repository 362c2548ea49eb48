"""Names for the types that cross module borders."""

from typing import TYPE_CHECKING, Any, TypeAlias

from numpy.typing import NDArray

if TYPE_CHECKING:  # Python 3.10 lacks it.
    from typing_extensions import Self as Self
else:
    Self = Any

# These name the dtype for the reader only: NumPy's stubs change between its releases,
# and misjudge common calls such as a weighted ``bincount``.
Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[Any]
Indices: TypeAlias = NDArray[Any]

# What users hand in. These come from optional libraries, or from untyped ones.
Data: TypeAlias = Any  # an array-like, a sparse matrix, a pandas or Polars frame
Estimator: TypeAlias = Any  # follows scikit-learn's estimator API
CostSpec: TypeAlias = Any  # any form of ``cost_matrix``
Label: TypeAlias = Any

# One vector per feature: a list, a 2-D array or a sparse matrix.
Features: TypeAlias = Any
