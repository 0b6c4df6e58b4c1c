import stat

import pytest

from bayesreg.atomic import replacing


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_permissions_and_links_survive(tmp_path):
    path, link = tmp_path / "rows.csv", tmp_path / "latest.csv"
    path.write_text("old")
    path.chmod(0o600)
    link.symlink_to(path)
    with replacing(link) as temporary:
        temporary.write_text("new")
        assert path.read_text() == "old"
    assert link.is_symlink() and path.read_text() == "new" and stat.S_IMODE(path.stat().st_mode) == 0o600


def test_an_impossible_path_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="folder .*missing does not exist"), replacing(tmp_path / "missing/a"):
        pass
    with pytest.raises(IsADirectoryError, match="is a folder"), replacing(tmp_path):
        pass
