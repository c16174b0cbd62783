"""The API's request and response bodies. Their class names are the schema names in the OpenAPI document."""

from typing import Literal, Self

from pydantic import ConfigDict, Field, model_validator

from vdi_operator.api.fields import OBJECT_NAME_PATTERN, Model, Time
from vdi_operator.api.session import Access, ReclaimPolicy, Share
from vdi_operator.api.status import Phase
from vdi_operator.api.template import Protocol
from vdi_operator.gateway.errors import CODES, LOCKED
from vdi_operator.gateway.presence.reader import Connected
from vdi_operator.policy.access import Role


class Body(Model):
    model_config = ConfigDict(extra="forbid", validate_by_name=False)


class Size(Body):
    cpu: str | float | None = Field(None, description='Cores, such as 2, "1.5", "1,5" or "500m".')
    memory: str | None = Field(None, description="Such as 4Gi, or 4 GiB or 4GB, which mean the same.")
    gpu: int | None = None


class HomeSize(Body):
    size: str | None = Field(None, description="Such as 10Gi, or 10 GiB or 10GB, which mean the same.")


class Home(HomeSize):
    enabled: bool | None = None
    reclaim_policy: ReclaimPolicy | None = None


class NewSession(Body):
    """The fields mean what they mean in a VDISession, and must be within the template's limits."""

    template: str = Field(max_length=63, pattern=OBJECT_NAME_PATTERN)
    namespace: str | None = Field(None, max_length=63, description="Default: the first that you may use.")
    name: str | None = Field(
        None,
        max_length=63,
        pattern=OBJECT_NAME_PATTERN,
        description="Default: the template's. A hash of the user is appended, so two users never clash. One of"
        " the `names` of a kept home gets that home. Any other name may have 54 characters.",
    )
    home: str | None = Field(
        None,
        max_length=63,
        pattern=OBJECT_NAME_PATTERN,
        description="In place of `name`: the `name` of a kept home, which the session takes as it is. The"
        " namespace defaults to the home's.",
    )
    user: str | None = Field(
        None, min_length=1, max_length=254, description='Default: you. Anyone else needs the verb "manage".'
    )
    resources: Size | None = None
    persistence: Home | None = None
    time_zone: str | None = None


class SessionChange(Body):
    """A field that is left out stays as it is. Null removes the session's own value."""

    template: str | None = Field(None, max_length=63, pattern=OBJECT_NAME_PATTERN)
    resources: Size | None = None
    persistence: HomeSize | None = Field(None, description="A home can grow, but never shrink.")
    time_zone: str | None = None
    keep_awake_until: Time | None = Field(None, description="It is not stopped as idle before this time.")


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
    check_spelling: bool = Field(
        False, description="Refuse a `user` who differs from a known user only in letter case."
    )


class Ticket(Body):
    ticket: str = Field(max_length=128, description='What follows "#ticket=" in a link from `vdi connect`.')


class Info(Model):
    version: str
    sign_in: bool = Field(description="Whether an identity provider is set up.")
    viewer_problem: str | None = Field(description="Why VNC desktops cannot be shown.")
    name: str = Field(description="What the installation calls itself.")
    support_url: str | None = Field(description="Where people can get help.")


class Account(Model):
    user: str
    groups: tuple[str, ...]
    expires_at: Time
    by_ticket: bool = Field(description="They can reach only the sessions that their tickets were for.")


class Me(Account):
    oversees: bool = Field(description='They hold "manage" or "observe" where there are sessions.')
    may_lock: bool = Field(description="They may lock people out.")


class Limits(Model):
    """The most that a template allows. Null means that it sets no maximum."""

    cpu: str | None
    memory: str | None
    gpu: int | None
    home_size: str | None


class TemplateView(Model):
    name: str
    display_name: str
    description: str | None
    protocol: Protocol
    cpu: str
    memory: str
    gpu: int
    home_size: str
    home_warning: str | None = Field(
        description="Which files go at every stop, if it keeps HOME off the PVC."
    )
    backed_up: bool = Field(description="Whether it backs up homes that are not temporary.")
    limits: Limits
    max_lifetime_seconds: float | None = Field(description="A session expires this long after its creation.")
    delete_after_expiry_seconds: float | None = Field(
        description="A session is deleted this long after that."
    )
    namespaces: list[str] = Field(description="Where you may start it.")
    warm_in: list[str] = Field(
        description="The namespaces with warm desktops, which suit a temporary home with no size or time zone."
    )
    suggested_name: str = Field(
        description="A `name` for a new session that none of your sessions has taken."
    )
    reuses_home: str | None = Field(
        description="The `name` of the kept home that `suggestedName` gets in the first of `namespaces`."
    )


class HomeView(Model):
    namespace: str
    name: str = Field(description="The name of its session, past or present. Pass it as `home`.")
    title: str = Field(description="The name that its owner chose, without the hash.")
    names: list[str] = Field(description="Each `name` of a new session in its namespace that leads to it.")
    size: str
    created: Time
    last_used: Time | None = Field(description="When a desktop that had it last stopped, if that is known.")
    in_use: bool = Field(description="Whether a desktop is running with it now.")
    session: str | None = Field(description="The session that has it. Null for a kept home.")
    template: str | None = Field(
        description="Its session's template, or else the one that it is named after."
    )
    unavailable: str | None = Field(description="Why no new session can have it now. Null if one can.")


class ComingStop(Model):
    reason: str = Field(description="Idle, TimedOut or Expired.")
    at: Time
    seconds: float = Field(
        description="The time left, so that a countdown does not depend on the client's clock."
    )


class ConnectedView(Connected):
    """One open window on a VNC desktop, or one person on an HTTP desktop."""

    you: bool = Field(description="Whether this is the caller's own user.")


class BackupSummary(Model):
    last_time: Time | None = Field(description="When the last backup that this cluster knows of began.")
    problem: str | None = Field(description="Set if backups fail, are overdue, left files out or have ended.")
    technical_detail: str | None = Field(description="The cluster's own words behind `problem`.")
    can_restore: bool = Field(description="False if its template makes no backups now. Earlier ones stay.")
    can_browse: bool = Field(description="Whether its template lets the files in a backup be listed.")
    home_path: str = Field(description='Where the desktop shows the files that are backed up, usually "~".')


class SessionView(Model):
    namespace: str
    name: str
    title: str = Field(description="The name that its owner chose, without the hash.")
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
    explanation: str = Field(description="Its state, in words for someone who has only a browser.")
    technical_detail: str | None = Field(description="The cluster's own words behind `explanation`.")
    suspended_by: str | None = Field(
        description="The user who stopped, suspended or hibernated it, if known."
    )
    settled: bool = Field(description="False while it is on its way to another phase.")
    started_temporarily: bool = Field(description="It stops after a `vdi cp -l`, unless someone starts it.")
    stop_pending: bool = Field(description="It stops once its checkpoint succeeds, unless someone starts it.")
    stalled: bool = Field(description="Someone has to act, and `message` says how.")
    locked: bool = Field(description="Its owner is locked out, so it cannot start.")
    held: bool = Field(description="Its owner's lock has a hold, so it cannot be deleted.")
    restart_required: bool
    can_hibernate: bool
    can_reset_settings: bool = Field(description="Whether you can reset its desktop settings.")
    restore_problem: str | None = Field(
        description="Why its programs would not come back from hibernation, such as a change of template."
    )
    lost_programs: str | None = Field(description="Why this run began cold, although it had hibernated.")
    created: Time
    start_time: Time | None
    coming_stop: ComingStop | None = Field(description="Set during the warning period before a stop.")
    expires_at: Time | None = Field(description="When the session expires. After that, it cannot run.")
    own_expires_at: Time | None = Field(description="The expiry in its spec, which holds under any template.")
    deletes_at: Time | None = Field(description="When its template has it deleted, after it has expired.")
    home: Literal["Kept", "Deleted", "Temporary"] = Field(description="What deleting it does to its files.")
    home_warning: str | None = Field(
        description="Which files go at every stop whatever `home` says, as when HOME is kept off the PVC."
    )
    home_reusable: bool = Field(
        description="Whether this API could give its home, once kept, to a new session."
    )
    backups: BackupSummary | None = Field(
        description="Null if its home has none and gets none. Only the owner and managers see it."
    )
    irreplaceable: list[str] = Field(
        description="Sentences on the settings that a delete loses, and that this API cannot set again."
    )
    cpu: str | None = Field(description="Its own value, or else its template's. Null if it has neither.")
    memory: str | None
    gpu: int | None
    home_size: str | None = Field(description="The size that its home has, or is growing to.")
    refused_home_size: str | None = Field(
        description="A size that the home could not get. Storage says so only after it has been asked."
    )
    limits: Limits | None = Field(description="Its template's limits. Null if the template is missing.")
    time_zone: str | None
    schedule: str | None = Field(description='Such as "Starts at 08:45 every day (Europe/Berlin)".')
    schedule_is_off: bool = Field(description="Suspending or hibernating turns a schedule off until a start.")
    next_scheduled_start: Time | None = Field(description="Null if its schedule is off, or it expires first.")
    stops_when_idle: bool = Field(description="If false, `keepAwakeUntil` has no use.")
    keep_awake_until: Time | None = Field(description="Null once that time has passed.")
    keep_awake_limit: Time | None = Field(description="The latest `keepAwakeUntil` that its template allows.")
    applies_at_restart: list[str] = Field(
        description="The fields of a PATCH that need a restart now, out of template, resources, timeZone and"
        " persistence. Empty if it has no programs that a restart would end."
    )
    shared_with: list[Share] | None = Field(description="The shares. Only the owner and managers see them.")
    may_share: list[Access] = Field(description="What its template lets you grant.")
    connected: list[ConnectedView] = Field(description="Who is connected to it, in their order of arrival.")


class SessionList(Model):
    items: list[SessionView]
    rosters: list[str] = Field(
        [],
        description="The rosters of the sessions, before any filter is applied. Left out if there are none.",
    )
    total: int | None = Field(None, description="With `limit`: how many sessions match, on all pages.")
    counts: dict[str, int] | None = Field(
        None,
        description="With `limit`: how many have each of the portal's statuses, before `search` is applied.",
    )
    continue_: str | None = Field(
        None, alias="continue", description="With `limit`: pass it to get the next page. Null on the last."
    )


class TemplateList(Model):
    items: list[TemplateView]


class HomeList(Model):
    items: list[HomeView]


class Entry(Model):
    url: str = Field(description="Post `token` here as a form, from the portal's origin, within 30 s.")
    token: str


class Fault(Model):
    code: str = Field(json_schema_extra={"enum": [*CODES.values(), LOCKED]})
    message: str
    field: str | None = Field(
        None, description="The query parameter or path in the body that is at fault, such as resources.cpu."
    )
    suggestion: str | None = Field(None, description="The value that may have been meant for `field`.")
    detail: str | None = Field(None, description="The cluster's own words, for an administrator.")


class Failure(Model):
    error: Fault
