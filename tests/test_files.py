import os
import stat

import pytest

from ternplug.support.files import atomic_write

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


def write(path, text, error=None):
    with atomic_write(path) as temporary:
        temporary.write_text(text)
        if error:
            raise error


def test_the_file_appears_only_when_the_block_ends(tmp_path):
    path = tmp_path / "scores.csv.gz"
    with atomic_write(str(path)) as temporary:
        temporary.write_text("new")
        assert temporary.name == path.name  # writers pick a format by the suffix
        assert not path.exists()
    assert path.read_text() == "new"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_a_failure_keeps_the_old_file_and_leaves_no_litter(tmp_path, error):
    path = tmp_path / "model"
    path.write_text("old")
    with pytest.raises(error):
        write(path, "new", error)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_errors_name_the_users_path(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"cannot write .*nowhere.model"):
        write(tmp_path / "nowhere" / "model", "")
    with pytest.raises(IsADirectoryError, match="is a folder"):
        write(tmp_path, "")


@posix_only
def test_permissions_and_links_are_those_of_a_plain_write(tmp_path):
    plain, path, link = (tmp_path / name for name in ("plain", "model", "link"))
    plain.write_text("")
    write(path, "old")
    assert path.stat().st_mode == plain.stat().st_mode

    path.chmod(0o600)
    link.symlink_to(path)
    write(link, "new")
    assert link.is_symlink()
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", 0o600)


@posix_only
def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="not a regular file"):
        write(tmp_path / "pipe", "")
    assert (tmp_path / "pipe").is_fifo()
