import gc

import pytest

from jaxcorrl.base.garbage import rare_collections


def test_the_callers_threshold_comes_back_even_from_contexts_that_overlap():
    before, first, second = gc.get_threshold(), rare_collections(), rare_collections()
    first.__enter__()
    second.__enter__()
    assert gc.get_threshold()[0] > before[0]
    first.__exit__(None, None, None)
    second.__exit__(None, None, None)
    with pytest.raises(KeyError), rare_collections():
        raise KeyError
    assert gc.get_threshold() == before
