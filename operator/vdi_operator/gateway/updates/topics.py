"""The names under which changes are reported, and to which streams subscribe."""

from enum import Enum, auto
from typing import NamedTuple


class About(Enum):
    STATE = auto()
    """The announcement, and whether the gateway is in touch with the cluster."""
    TEMPLATES = auto()
    POOL = auto()
    """Whether there are warm Pods. See `pool_topic`."""
    LOCKS = auto()
    NAMESPACES = auto()
    """Which namespaces have sessions."""
    SESSION = auto()
    """Anything in the view of the session with this UID."""
    OWNER = auto()
    """This user's sessions and homes."""
    MEMBERS = auto()
    """Which sessions this audience has."""
    DETAILS = auto()
    """What a filter or a count reads of this audience's sessions."""


class Topic(NamedTuple):
    about: About
    name: str = ""


def pool_topic(namespace: str, template: str) -> Topic:
    """An empty namespace or template stands for any."""
    return Topic(About.POOL, f"{namespace}/{template}")
