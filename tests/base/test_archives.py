"""A damaged directory of a zip file never gives fewer arrays, even where there is no checksum."""

import numpy as np
import pytest

from jaxcorrl.base.archives import DamageError, read_archive, write_archive

ARRAYS = {"first": np.arange(3.0), "second": np.eye(2), "a name of some length": np.array("text")}


@pytest.mark.parametrize("version", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_every_flipped_bit_of_the_directory_is_harmless_or_found(tmp_path, version):
    path = tmp_path / "arrays.npz"
    if version == 1:
        np.savez(path, format_version=1, **ARRAYS)
    else:
        write_archive(path, version, ARRAYS)
    whole, found = path.read_bytes(), 0
    np.testing.assert_equal(read_archive(path, 2), (version, ARRAYS))
    for bit in range(8 * whole.index(b"PK\x01\x02"), 8 * len(whole)):
        damaged = bytearray(whole)
        damaged[bit // 8] ^= 1 << bit % 8
        path.write_bytes(damaged)
        try:
            np.testing.assert_equal(read_archive(path, 2), (version, ARRAYS))
        except DamageError:
            found += 1
    assert found > 1000
