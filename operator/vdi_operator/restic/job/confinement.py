"""Keeps a backup from reading the Job's own credentials.

restic opens files by their paths, in a home that a running desktop can change. If a folder is swapped for a link at
the right moment, the Job's Secret or /proc/self/environ ends up in the backup, from where the person could restore
it. Landlock takes away the right to read those, and needs no privilege. Python has no binding for it.
"""

import ctypes
import os
import shutil
import struct
import sys
from pathlib import Path

# linux/landlock.h. These system calls have the same numbers on every architecture.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_PATH_BENEATH = 1
_READ_FILES_AND_FOLDERS = 1 << 2 | 1 << 3
_PR_SET_NO_NEW_PRIVS = 38

_SYSTEM_FOLDERS = ("/dev", "/etc", "/lib", "/sys", "/usr")


def allow_reading_only(*folders: Path) -> None:
    """From now on, this process and its children can read only these folders, and those of their programs."""
    libc = ctypes.CDLL(None, use_errno=True)

    def call(number: int, *arguments: int | bytes) -> int:
        passed = [ctypes.c_long(one) if isinstance(one, int) else one for one in (number, *arguments)]
        if (result := libc.syscall(*passed)) < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return int(result)

    try:
        ruleset = call(_CREATE_RULESET, struct.pack("=Q", _READ_FILES_AND_FOLDERS), 8, 0)
    except OSError as error:
        # A home without a backup is the greater risk, so the Job goes on. docs/backups.md says what that means.
        print(
            f"This node has no Landlock ({error.strerror}), so the backup is not confined.", file=sys.stderr
        )
        return
    programs = [*map(Path, sys.path), Path(shutil.which("restic") or "/usr/bin/restic").parent]
    # sys.path can hold the working directory, and in a container that is the root.
    for folder in {one.resolve() for one in (*folders, *programs, *map(Path, _SYSTEM_FOLDERS))} - {Path("/")}:
        if folder.is_dir():
            opened = os.open(folder, os.O_PATH)
            call(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", _READ_FILES_AND_FOLDERS, opened), 0)
            os.close(opened)
    libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    call(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
