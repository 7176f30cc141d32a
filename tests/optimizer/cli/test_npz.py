import io
import zipfile

import numpy as np
import pytest

import regraft
from regraft.optimizer.cli.npz import read_arrays


def archive(compression=zipfile.ZIP_STORED, old=b"", new=b""):
    member, data = io.BytesIO(), io.BytesIO()
    np.save(member, np.arange(300))
    with zipfile.ZipFile(data, "w", compression) as file:
        file.writestr("é.npy", member.getvalue().replace(old, new))
    return data.getvalue()


DAMAGED = {
    "name": archive().replace("é".encode(), b"\xff\xff"),
    "header": archive(old=b" 'shape'", new=b"b'shape'"),
    "compression": archive(zipfile.ZIP_LZMA)[:45] + bytes([255] * 9) + archive(zipfile.ZIP_LZMA)[54:],
}


@pytest.mark.parametrize("part", DAMAGED)
def test_a_damaged_archive_is_named(tmp_path, part):
    (tmp_path / "in.npz").write_bytes(DAMAGED[part])
    with pytest.raises(regraft.Error, match=r"in\.npz"):
        read_arrays(tmp_path / "in.npz")
