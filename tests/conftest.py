import jax
import pytest


@pytest.fixture(autouse=True, scope="module")
def release_compiled_programs():
    """A process may map only so many pieces of memory, and every compiled kernel takes some."""
    yield
    jax.clear_caches()
