"""Writes an upload so that it appears whole or not at all.

The data goes to a file without a name (O_TMPFILE), which the kernel frees however the agent ends. NFS has no
such files, so there it gets a hidden temporary name. The file is synced before it gets its real name, and
missing parent folders are made only then.
"""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator, Sequence

from vdi_agent.errors import ApiError
from vdi_agent.files.home import Names, Place, locate
from vdi_agent.files.leftovers import temporary_name

_WRITEBACK_BYTES = 8 * 1024 * 1024
_UNSUPPORTED = (errno.EOPNOTSUPP, errno.EISDIR, errno.EPERM, errno.ENOSYS)


class Upload:
    def __init__(self, path: Names, *, replace: bool, executable: bool) -> None:
        self._path = path
        self._replace = replace
        self._mode = 0o777 if executable else 0o666
        self._folder = self._file = -1
        self._temporary: bytes | None = None
        self._written = self._written_back = 0

    @contextlib.contextmanager
    def started(self, size: int) -> Iterator[None]:
        """Raises if the upload is bound to fail. Leaving the block without `finish` leaves nothing behind."""
        with locate(self._path) as place, contextlib.ExitStack() as stack:
            self._check(place)
            space = os.fstatvfs(place.folder)
            # Some FUSE file systems report no blocks at all.
            if space.f_blocks and size > space.f_bavail * space.f_frsize:
                raise ApiError("full", 507)
            self._folder = place.folder
            try:
                self._file = os.open(".", os.O_WRONLY | os.O_TMPFILE, self._mode, dir_fd=place.folder)
            except OSError as error:
                if error.errno not in _UNSUPPORTED:
                    raise
                self._temporary = stack.enter_context(temporary_name(place.folder))
                flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                self._file = os.open(self._temporary, flags, self._mode, dir_fd=place.folder)
            stack.callback(os.close, self._file)
            self._keep_mode(place)
            yield

    def write(self, chunks: Sequence[bytes]) -> None:
        for chunk in chunks:
            rest = memoryview(chunk)
            while rest:
                rest = rest[os.write(self._file, rest) :]
            self._written += len(chunk)
        if (unsynced := self._written - self._written_back) >= _WRITEBACK_BYTES:
            # This advice starts the writeback, so that the final sync has little left to wait for.
            os.posix_fadvise(self._file, self._written_back, unsynced, os.POSIX_FADV_DONTNEED)
            self._written_back = self._written

    def finish(self) -> None:
        os.fsync(self._file)
        with locate(self._path, make_parents=True) as place:
            self._check(place)
            if self._replace and place.status:
                self._keep_mode(place)
                self._rename(place)
            else:
                self._link(place)
            _sync_folder(place.folder)

    def _check(self, place: Place) -> None:
        if place.status and not stat.S_ISREG(place.status.st_mode):
            raise ApiError("not_a_file")
        if place.status and not self._replace:
            raise ApiError("exists")

    def _keep_mode(self, place: Place) -> None:
        mode = place.status.st_mode & 0o777 if place.status else None
        # SMB mounts give all files one mode, and may refuse to set even that.
        if mode is not None and mode != stat.S_IMODE(os.fstat(self._file).st_mode):
            os.fchmod(self._file, mode)

    def _link(self, place: Place) -> None:
        """Unlike a rename, a link fails if the name has been taken since the check."""
        try:
            self._link_as(place.name, place.folder)
        except OSError as error:
            # SMB and FAT have no hard links.
            if not (self._temporary and error.errno in _UNSUPPORTED):
                raise
            self._rename(place)

    def _link_as(self, name: bytes, folder: int) -> None:
        source = self._temporary or f"/proc/self/fd/{self._file}".encode()
        os.link(source, name, src_dir_fd=self._folder, dst_dir_fd=folder, follow_symlinks=not self._temporary)

    def _rename(self, place: Place) -> None:
        if self._temporary:
            os.rename(self._temporary, place.name, src_dir_fd=self._folder, dst_dir_fd=place.folder)
            return
        with temporary_name(place.folder) as name:
            self._link_as(name, place.folder)
            os.rename(name, place.name, src_dir_fd=place.folder, dst_dir_fd=place.folder)


def _sync_folder(folder: int) -> None:
    """The file is in place by now, so a folder that cannot be read or synced is no failure."""
    with contextlib.suppress(OSError):
        descriptor = os.open(".", os.O_RDONLY, dir_fd=folder)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
