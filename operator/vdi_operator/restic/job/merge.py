"""Moves restored files over those of a home. It follows no link, and deletes nothing that it does not replace."""

import errno
import itertools
import os
import shutil
import stat
from pathlib import Path


def check_merge(source: Path, target: Path) -> None:
    """Raises if `merge_into` would meet a folder that it may not write to, before any file has been replaced."""
    if not (os.access(target, os.R_OK | os.W_OK | os.X_OK) or target.stat().st_uid == os.geteuid()):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(target))
    for entry in source.iterdir():
        if _is_folder(entry) and _is_folder(target / entry.name):
            check_merge(entry, target / entry.name)


def merge_into(source: Path, target: Path, depth: int) -> None:
    """Moves the entries of folder `source` into folder `target`, both of which must be writable.

    Existing folders less than `depth` below them only lead to what was asked for, and keep their modes.
    """
    for entry in list(source.iterdir()):
        existing = target / entry.name
        if _is_folder(entry) and _is_folder(existing):
            restored, current = _make_writable(entry), _make_writable(existing)
            merge_into(entry, existing, depth - 1)
            if depth <= 1:
                _set_mode(existing, restored)
                _set_times(existing, restored)
            else:
                _set_mode(existing, current)
        elif _is_folder(entry):
            _set_aside(existing)
            restored = _make_writable(entry)  # Moving a folder rewrites its entry "..".
            entry.rename(existing)
            _set_mode(existing, restored)
        else:
            if _is_folder(existing):
                _set_aside(existing)
            entry.replace(existing)


def remove_tree(path: Path) -> None:
    """Removes a folder if it exists, even one with read-only folders in it."""
    if not _is_folder(path):
        path.unlink(missing_ok=True)
        return
    _make_writable(path)
    for parent, folders, _ in os.walk(path):
        for name in folders:
            if _is_folder(folder := Path(parent, name)):
                _make_writable(folder)
    shutil.rmtree(path)


def _set_aside(path: Path) -> None:
    """Keeps a file that stands where the backup has a folder, or the reverse, under another name."""
    if os.path.lexists(path):
        names = (f"{path.name[:50]}.before-restore-{number}" for number in itertools.count(1))
        path.rename(next(free for name in names if not os.path.lexists(free := path.with_name(name))))


def _is_folder(path: Path) -> bool:
    return not path.is_symlink() and path.is_dir()


def _make_writable(folder: Path) -> os.stat_result:
    """Returns the folder's state from before."""
    before = folder.stat()
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        folder.chmod(before.st_mode | stat.S_IRWXU)
    return before


# Only a folder's owner may set these. One that root made, such as a volume's mount point, stays as it is.
def _set_mode(folder: Path, wanted: os.stat_result) -> None:
    if os.geteuid() in (0, folder.stat().st_uid):
        folder.chmod(stat.S_IMODE(wanted.st_mode))


def _set_times(folder: Path, wanted: os.stat_result) -> None:
    if os.geteuid() in (0, folder.stat().st_uid):
        os.utime(folder, ns=(wanted.st_atime_ns, wanted.st_mtime_ns))
