import errno
import os
from pathlib import Path

import pandas as pd
import pytest

from causalvae import InputError
from causalvae._io.files import check_output, write_atomically, write_table


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_is_recognised_under_another_name(link, tmp_path):
    (tmp_path / "data.csv").write_text("a,b")
    link(tmp_path / "data.csv", tmp_path / "other.csv")
    with pytest.raises(InputError, match="would be overwritten"):
        check_output(tmp_path / "other.csv", [".csv"], [tmp_path / "data.csv"])


@pytest.mark.parametrize(
    ("name", "message"),
    [("no/e.csv", "no folder"), ("e.txt", r"End its name in \.csv"), ("", "is a folder"), ("e" * 300 + ".csv", "long")],
    ids=["folder missing", "suffix", "a folder", "long"],
)
def test_a_bad_output_is_refused_and_leaves_nothing(name, message, tmp_path):
    with pytest.raises(InputError, match=message):
        check_output(tmp_path / name, [".csv"])
    assert not list(tmp_path.iterdir())


def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch):
    def write_half(path, content):
        path.write_text(content[:2].decode())
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    (tmp_path / "e.csv").write_text("old")
    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.raises(InputError, match="No space left"):
        write_atomically(tmp_path / "e.csv", "new content")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_replacing_a_file_keeps_its_link_and_its_mode(tmp_path):
    real, link = tmp_path / "real.csv", tmp_path / "link.csv"
    real.touch(mode=0o600)
    link.symlink_to(real)
    write_atomically(link, "new")
    assert (link.is_symlink(), real.read_text(), real.stat().st_mode & 0o777) == (True, "new", 0o600)


@pytest.mark.parametrize(
    ("name", "read"),
    [("t.csv.gz", pd.read_csv), ("t.tsv", pd.read_table), ("t.xlsx", pd.read_excel), ("t.parquet", pd.read_parquet)],
)
def test_a_table_comes_back_with_its_text_as_text(name, read, tmp_path):
    frame = pd.DataFrame({"=name": ["=1+1", "혈압"], "x": [0.1, 2.5]})
    write_table(frame, tmp_path / name)
    pd.testing.assert_frame_equal(read(tmp_path / name), frame)
