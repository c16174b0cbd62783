"""The API's request and response bodies. Their class names are the schema names in the OpenAPI document."""

from typing import Literal, Self

from pydantic import ConfigDict, Field, model_validator

from vdi_operator.actions.sessions import MAX_STEM
from vdi_operator.api.fields import OBJECT_NAME_PATTERN, Model, Time
from vdi_operator.api.session import Access, ReclaimPolicy, Share
from vdi_operator.api.status import Phase
from vdi_operator.api.template import Protocol
from vdi_operator.gateway.errors import CODES
from vdi_operator.gateway.presence.reader import Connected
from vdi_operator.policy.access import Role


class Body(Model):
    model_config = ConfigDict(extra="forbid", validate_by_name=False)


class Size(Body):
    cpu: str | float | None = Field(None, description="Cores, such as 2 or 500m.")
    memory: str | None = Field(None, description="Such as 4Gi.")
    gpu: int | None = None


class Home(Body):
    enabled: bool | None = None
    size: str | None = Field(None, description="Such as 10Gi.")
    reclaim_policy: ReclaimPolicy | None = None


class NewSession(Body):
    """The fields mean what they mean in a VDISession, and the API server checks them."""

    template: str = Field(max_length=63, pattern=OBJECT_NAME_PATTERN)
    namespace: str | None = Field(None, max_length=63, description="Default: the first that you may use.")
    name: str | None = Field(
        None,
        max_length=MAX_STEM,
        pattern=OBJECT_NAME_PATTERN,
        description="Default: the template's. A hash of the user is appended, so two users never clash.",
    )
    user: str | None = Field(None, description='Default: you. Anyone else needs the verb "manage".')
    resources: Size | None = None
    persistence: Home | None = None
    time_zone: str | None = None


class Whom(Body):
    user: str | None = Field(None, min_length=1, max_length=254)
    group: str | None = Field(None, min_length=1, max_length=254)

    @model_validator(mode="after")
    def _one_of_them(self) -> Self:
        if (self.user is None) == (self.group is None):
            raise ValueError("set either user or group")
        return self


class NewShare(Whom):
    access: Access = Access.VIEW
    expires_at: Time | None = None


class Ticket(Body):
    ticket: str = Field(max_length=128, description='What follows "#ticket=" in a link from `vdi connect`.')


class Info(Model):
    version: str
    sign_in: bool = Field(description="Whether an identity provider is set up.")
    viewer_problem: str | None = Field(description="Why VNC desktops cannot be shown.")
    name: str = Field(description="What the installation calls itself.")
    support_url: str | None = Field(description="Where people can get help.")


class Me(Model):
    user: str
    groups: tuple[str, ...]
    expires_at: Time
    by_ticket: bool = Field(description="They can reach only the sessions that their tickets were for.")
    oversees: bool = Field(description='They hold "manage" or "observe" where there are sessions.')


class TemplateView(Model):
    name: str
    display_name: str
    description: str | None
    protocol: Protocol
    cpu: str
    memory: str
    gpu: int
    home_size: str
    namespaces: list[str] = Field(description="Where you may start it.")
    warm_in: list[str] = Field(
        description="The namespaces with warm desktops, which suit a temporary home with no size or time zone."
    )
    suggested_name: str = Field(
        description="A `name` for a new session that none of your sessions has taken."
    )


class ComingStop(Model):
    reason: str = Field(description="Idle, TimedOut or Expired.")
    at: Time
    seconds: float = Field(
        description="The time left, so that a countdown does not depend on the client's clock."
    )


class ConnectedView(Connected):
    """One open window on a VNC desktop, or one person on an HTTP desktop."""

    you: bool = Field(description="Whether this is the caller's own user.")


class SessionView(Model):
    namespace: str
    name: str
    uid: str
    user: str
    template: str
    display_name: str
    protocol: Protocol
    path: str = Field(description="The page that opens it.")
    role: Role
    access: Access | None = Field(description="What you may do on its screen.")
    paste_in: bool
    copy_out: bool
    phase: Phase
    reason: str | None
    message: str | None
    settled: bool = Field(description="False while it is on its way to another phase.")
    stalled: bool = Field(description="Someone has to act, and `message` says how.")
    restart_required: bool
    can_hibernate: bool
    lost_programs: str | None = Field(description="Why this run began cold, although it had hibernated.")
    created: Time
    start_time: Time | None
    coming_stop: ComingStop | None = Field(description="Set during the warning period before a stop.")
    expires_at: Time | None = Field(description="When the session expires. After that, it cannot run.")
    home: Literal["Kept", "Deleted", "Temporary"] = Field(description="What deleting it does to its files.")
    shared_with: list[Share] | None = Field(description="The shares. Only the owner and managers see them.")
    may_share: list[Access] = Field(description="What its template lets you grant.")
    connected: list[ConnectedView] = Field(description="Who is connected to it, in their order of arrival.")


class SessionList(Model):
    items: list[SessionView]


class TemplateList(Model):
    items: list[TemplateView]


class Entry(Model):
    url: str = Field(description="Post `token` here as a form, from the portal's origin, within 30 s.")
    token: str


class Fault(Model):
    code: str = Field(json_schema_extra={"enum": list(CODES.values())})
    message: str
    field: str | None = Field(
        None, description="The path in the body that is at fault, such as resources.cpu."
    )


class Failure(Model):
    error: Fault
