"""The methods of `DatasetDict`, in the groups of the `Dataset` methods that they apply."""
