"""The gateway's words for each code that the agent's file routes refuse with."""

from collections.abc import Mapping
from typing import Any

_Refusals = Mapping[str, tuple[Any, ...]]
"""The arguments of `HttpError` for each code. A refusal that concerns one file has a `field`, because the status
alone does not tell a client a taken name from a stopped desktop, or a missing file from a share that has ended."""

_NOT_THERE = "Nothing can be uploaded to this path. Choose another name or folder."

_OF_PATH: _Refusals = {
    "missing": (404, "There is no such file or folder in the home."),
    "outside": (403, "A link in this path leads out of the home."),
    "denied": (403, "The desktop's user has no permission for this file or folder."),
    "link_loop": (422, "The links in this path go round in a circle."),
    "not_a_folder": (422, "A name in this path is a file, where a folder is needed."),
    "not_a_file": (422, "Something that is not a file, such as a folder, has this name already."),
    "special": (422, "This is a socket, a pipe or a device. Only files and folders can be copied."),
    "bad_name": (422, "The home's file system does not take this name."),
}
_OF_DISK: _Refusals = {
    "exists": (409, "A file of this name exists already.", "replace"),
    "full": (507, "The home does not have room for this. Delete some files, or make the home larger."),
    "too_large": (413, "The home's file system does not take a file of this size."),
    "disk_error": (502, "The home's disk reported an error. The desktop's log says more."),
}

DETAILED: _Refusals = {**{code: (*refusal, "path") for code, refusal in _OF_PATH.items()}, **_OF_DISK}

WITHOUT_DETAIL: _Refusals = {
    **dict.fromkeys(_OF_PATH, (422, _NOT_THERE, "path")),
    **_OF_DISK,
}
"""For someone who may only upload, and so must not learn what kinds of things the home holds."""
