"""The methods of `Dataset` that rearrange its data without running a user's function."""

from maponce._api.reshaping.columns import ColumnMethods
from maponce._api.reshaping.rows import RowMethods


class Reshapable(RowMethods, ColumnMethods):
    pass
