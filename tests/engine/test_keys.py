"""Keys are a stored format: were one of these to change, every user's cache would be retired."""

import pytest
from kit import records

from maponce import Dataset, Value

BATCHED = {"batched": True, "batch_size": 1, "drop_last_batch": True, "with_indices": True}
TYPED = {"features": {"id": Value("int8")}, "remove_columns": "text", "on_mixed_types": None}


@pytest.mark.parametrize(
    ("options", "step"),
    [
        ({}, "dced9cd42561895cb35081f5e70f8b11"),
        (BATCHED, "d578f83e2ebffd5f12477dcc9578cd3d"),
        (TYPED, "6d5694422968b8c941667095c35cbe82"),
    ],
)
def test_a_named_step_has_the_keys_that_the_first_release_gave_it(cache, options, step):
    Dataset.from_list(records(3)).map(lambda *_: {}, new_fingerprint="named", **options)
    (manifest,) = cache.rglob("manifest.json")
    assert manifest.parts[-4:-2] == (step, "09b0f6a2ec5fd0ad3751db0e8899ba9e")
