import errno
import os
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from bayesreg.atomic import replacing, write_together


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


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def renew(path):
    path.write_text("new")


def test_a_failed_write_names_the_file_and_keeps_its_errno(tmp_path):
    def full(path):
        with replacing(path):
            raise OSError(errno.ENOSPC, "full")

    with pytest.raises(OSError, match=r"^Cannot write \S+b.csv: No space left on device.$") as caught:
        write_together({tmp_path / "a.csv": renew, tmp_path / "b.csv": full})
    assert caught.value.errno == errno.ENOSPC and contents(tmp_path) == {}


def test_an_error_about_another_file_is_left_as_it_is(tmp_path):
    with pytest.raises(FileNotFoundError, match="template"), replacing(tmp_path / "page.html"):
        (tmp_path / "template").read_text()


@pytest.mark.parametrize("links", [True, False])
@pytest.mark.parametrize("held", "abc")
def test_a_file_that_cannot_be_replaced_keeps_all_the_others_old(tmp_path, monkeypatch, held, links):
    replace, writers = os.replace, {tmp_path / name: renew for name in "abc"}

    def refuse(source, *_):
        raise PermissionError(errno.EACCES, "denied", str(source))

    (tmp_path / "a").write_text("old")
    (tmp_path / "c").write_text("old")
    if not links:
        monkeypatch.setattr(os, "link", refuse)
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", lambda source, to: (refuse if Path(to).name == held else replace)(source, to))
        with pytest.raises(PermissionError, match=rf"Cannot write \S+{held}: Permission denied"):
            write_together(writers)
    assert contents(tmp_path) == {"a": "old", "c": "old"}
    write_together(writers)
    assert contents(tmp_path) == dict.fromkeys("abc", "new")


TERMINATED = """
import os, signal, sys
from pathlib import Path
from bayesreg.atomic import replacing, write_together

number, moment, replace = int(sys.argv[1]), sys.argv[2], os.replace

def write(path):
    with replacing(path) as inner:
        inner.write_text("new")
        if moment == "writing":
            signal.raise_signal(number)

def replace_and_stop(source, target):
    replace(source, target)
    if Path(target).name == "a":
        os.replace = replace
        signal.raise_signal(number)

os.replace = replace_and_stop
write_together({Path("a"): write, Path("b"): write})
"""


@pytest.mark.skipif(os.name != "posix", reason="Windows ends a process without a signal")
@pytest.mark.parametrize("name, moment", [("SIGTERM", "writing"), ("SIGTERM", "replacing"), ("SIGHUP", "writing")])
def test_a_terminated_process_leaves_the_old_files_and_dies_of_its_signal(tmp_path, name, moment):
    number = getattr(signal, name)
    (tmp_path / "a").write_text("old")
    script = f"import signal; signal.signal({number:d}, signal.SIG_DFL)\n{TERMINATED}"  # nohup ignores SIGHUP
    done = subprocess.run([sys.executable, "-c", script, f"{number:d}", moment], cwd=tmp_path)
    assert done.returncode == -number and contents(tmp_path) == {"a": "old"}


def test_signal_handlers_are_left_as_they_were_and_any_thread_may_write(tmp_path):
    before = signal.getsignal(signal.SIGTERM)
    try:
        for handler in (signal.SIG_DFL, print):
            signal.signal(signal.SIGTERM, handler)
            write_together({tmp_path / "a": renew})
            assert signal.getsignal(signal.SIGTERM) is handler
    finally:
        signal.signal(signal.SIGTERM, before)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(write_together, {tmp_path / "b": renew}).result()
    assert contents(tmp_path) == {"a": "new", "b": "new"}
