"""VDITemplate: a kind of desktop that an administrator offers."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any

from pydantic import ConfigDict, Field, ValidationError, WithJsonSchema

from vdi_operator.api.backup_policy import BackupPolicy
from vdi_operator.api.borrowed import EgressRule, EnvVar
from vdi_operator.api.fields import (
    Bytes,
    Cpu,
    Duration,
    Gpus,
    Model,
    NamespaceName,
    checked,
    describe_error,
    rule,
)
from vdi_operator.api.meta import Json, Meta
from vdi_operator.api.names import AGENT_PORT, DISPLAY_PORT
from vdi_operator.api.session import Resources


class Protocol(StrEnum):
    VNC = "VNC"
    HTTP = "HTTP"
    HTTPS = "HTTPS"


class AuthType(StrEnum):
    VNC = "VNC"
    BASIC = "Basic"
    TOKEN = "Token"
    NONE = "None"


class Clipboard(StrEnum):
    BOTH = "Both"
    TO_DESKTOP = "ToDesktop"
    FROM_DESKTOP = "FromDesktop"
    NONE = "None"


class Sharing(StrEnum):
    CONTROL = "Control"
    VIEW = "View"
    NONE = "None"


class Auth(Model):
    model_config = ConfigDict(
        json_schema_extra=checked(
            rule(
                "(self.type == 'Basic') == has(self.username)",
                "is required with type Basic, and has no use with any other",
                ".username",
            ),
            rule("!has(self.cookie) || self.type == 'Token'", "has a use only with type Token", ".cookie"),
        )
    )

    type: AuthType = Field(
        AuthType.VNC,
        description="How the server in the image expects the session's password: by VNC authentication, by"
        " HTTP basic authentication, as a token, or not at all.",
    )
    secret_env: str = Field(
        "VNC_PW",
        max_length=253,
        pattern="^[A-Za-z_][A-Za-z0-9_]*$",
        description="The environment variable from which the image takes the password.",
    )
    username: str | None = Field(
        None,
        max_length=64,
        pattern="^[!-9;-~]+$",
        description="The user name to send with the password. It is required if `type` is Basic.",
    )
    cookie: str | None = Field(
        None,
        max_length=64,
        pattern="^[A-Za-z0-9_-]+$",
        description="If `type` is Token, the token is sent in the cookie of this name instead of the"
        " Authorization header.",
    )


class Display(Model):
    model_config = ConfigDict(
        json_schema_extra=checked(
            rule(
                "self.auth.type == 'None' || (self.protocol == 'VNC') == (self.auth.type == 'VNC')",
                "must be VNC or None with protocol VNC, and Basic, Token or None with HTTP and HTTPS",
                ".auth.type",
            )
        )
    )

    protocol: Protocol = Field(Protocol.VNC, description="The protocol of the display server in the image.")
    port: int = Field(
        5901,
        ge=1,
        le=65535,
        description="The port that the display server listens on. The desktop is ready once this port accepts"
        " connections.",
    )
    auth: Auth = Field(Auth(), description="How clients authenticate to the display server.")


class Agent(Model):
    enabled: bool = Field(
        False,
        description="Set this to true if the image runs the desktop agent, which adds file transfer, ssh, port"
        " forwarding, sound and video.",
    )
    port: int = Field(5902, ge=1, le=65535, description="The port that the agent listens on.")


class Audio(Model):
    output: bool = Field(True, description="Whether the desktop's sound plays in the browser.")
    microphone: bool = Field(
        False, description="Whether a person may turn on their microphone for the desktop's programs."
    )


class AgentConnection(Model):
    """The agent's port, and the channels that the template allows through it, with the defaults filled in."""

    port: int
    files: Clipboard
    tunnels: bool
    audio: Audio


class Connection(Model):
    """The template's settings that the gateway needs, as recorded on a Pod when it is built."""

    display: Display
    clipboard: Clipboard
    agent: AgentConnection | None = None

    @property
    def ports(self) -> dict[str, int]:
        """The desktop's named ports, which its Pod, its Service and its NetworkPolicy all list."""
        return {DISPLAY_PORT: self.display.port} | ({AGENT_PORT: self.agent.port} if self.agent else {})


class DefaultResources(Model):
    cpu: Cpu = Field(
        "1", description='The CPU limit in cores, from 0.001 to 9999, such as 2, 0.5, "2" or 500m.'
    )
    memory: Bytes = Field("2Gi", description="The memory limit, such as 4Gi.")
    gpu: Gpus = Field(0, description="The number of GPUs, as a whole number.")


class ResourcePolicy(Model):
    default: DefaultResources = Field(
        DefaultResources(), description="The limits of a session that does not set its own."
    )
    max: Resources | None = Field(
        None,
        description="The highest limits that a session may have. A session that asks for more fails. If"
        " unset, there is no maximum.",
    )
    cpu_request_ratio: float = Field(
        0.25,
        gt=0,
        le=1,
        description="The desktop's CPU request, as a fraction of its CPU limit. The memory request always"
        " equals the memory limit.",
    )
    gpu_resource_name: str = Field(
        "nvidia.com/gpu",
        max_length=253,
        pattern="^[a-z0-9.-]+/[A-Za-z0-9._-]+$",
        description="The name of the extended resource that a desktop with GPUs requests.",
    )
    shm_size: Bytes = Field(
        "512Mi", description="The size of /dev/shm. Its contents count towards the desktop's memory limit."
    )


class HomePolicy(Model):
    mount_path: str = Field(
        "/home/user",
        max_length=1024,
        pattern="^/.+$",
        description="The path at which the home is mounted in the desktop. $HOME is set to it.",
    )
    default_size: Bytes = Field(
        "10Gi", description="The size of a new home whose session does not set `persistence.size`."
    )
    max_size: Bytes | None = Field(
        None, description="The largest home that a session may ask for. If unset, there is no maximum."
    )
    storage_class_name: str | None = Field(
        None,
        max_length=253,
        description="The StorageClass of new homes. If unset, the cluster's default class is used.",
    )
    backup: BackupPolicy | None = Field(
        None, description="Scheduled backups of the homes, with restic. If unset, there are none."
    )


class Lifecycle(Model):
    start_timeout: Duration | None = Field(
        None,
        description="A session whose desktop is not ready after this long shows as Failed. The desktop keeps"
        " trying to start.",
    )
    idle_timeout: Duration | None = Field(
        None,
        description="A desktop that gets no user input for this long is suspended, or hibernated if that is"
        " enabled. Opening it starts it again.",
    )
    busy_cpu: Cpu | None = Field(
        None,
        description="A desktop whose programs use this many cores on average, such as 0.5 or 500m, is not idle."
        " It needs `idleTimeout` and `agent.enabled`. The other time limits still apply.",
    )
    warning_period: Duration = Field(
        "5m",
        description="How long the condition StoppingSoon warns of a stop before it happens. The warning lasts"
        " at most half of the time limit that causes the stop.",
    )
    max_run_time: Duration | None = Field(
        None,
        description="How long a desktop may run at a time. It is both the default and the maximum of a"
        " session's `timeout`.",
    )
    max_lifetime: Duration | None = Field(
        None,
        description="A session expires this long after it was created. Its own `expiresAt` may be earlier,"
        " but not later.",
    )
    delete_after_expiry: Duration | None = Field(
        None,
        description="A session is deleted this long after it expired. Its `reclaimPolicy` decides what"
        " happens to its home.",
    )


class Network(Model):
    egress: tuple[EgressRule, ...] | None = Field(
        None,
        max_length=64,
        description="The egress rules of each desktop's NetworkPolicy. If unset, egress is unrestricted. Any"
        " list, even an empty one, also allows DNS. A change applies at once.",
    )


class Hibernation(Model):
    enabled: bool = Field(
        False,
        description="Experimental. If true, sessions may set `state: Hibernated`, and idle desktops are"
        " hibernated instead of suspended. The template's desktops then run only on nodes that are set up for"
        " hibernation. A change applies at the next start.",
    )


Text = Annotated[str, Field(max_length=32768)]
AnyObject = Annotated[Json, WithJsonSchema({"type": "object", "x-kubernetes-preserve-unknown-fields": True})]


class PodMetadata(Model):
    labels: dict[str, Text] | None = Field(
        None, max_length=64, description="Labels to add to the desktop's Pod."
    )
    annotations: dict[str, Text] | None = Field(
        None, max_length=64, description="Annotations to add to the desktop's Pod."
    )


class PodTemplate(Model):
    metadata: PodMetadata | None = Field(None, description="Metadata to add to the desktop's Pod.")
    spec: AnyObject | None = Field(
        None,
        description="A partial PodSpec to merge into the desktop's Pod. Maps merge by key, and lists merge by"
        ' name. The main container is named "desktop".',
    )


class TemplateSpec(Model):
    model_config = ConfigDict(
        json_schema_extra=checked(
            rule(
                "!has(self.env) || self.display.auth.type == 'None'"
                " || self.env.all(e, e.name != self.display.auth.secretEnv)",
                "must not set the variable named in display.auth.secretEnv: it carries the session's password",
                ".env",
            ),
            rule(
                "self.display.protocol == 'VNC' || self.clipboard == 'Both'",
                "can be limited only on a VNC desktop",
                ".clipboard",
            ),
            rule(
                "self.display.protocol == 'VNC' || !has(self.files) || self.files == 'Both'",
                "can be limited only on a VNC desktop, because a web application transfers files by itself",
                ".files",
            ),
            rule(
                "!self.agent.enabled || self.agent.port != self.display.port",
                "must differ from display.port",
                ".agent.port",
            ),
            # CEL sees a field that has no type in the schema, such as busyCpu, only through dyn().
            rule(
                "!has(dyn(self.lifecycle).busyCpu) || self.agent.enabled",
                "must be true if lifecycle.busyCpu is set, because the desktop agent measures the CPU use",
                ".agent.enabled",
            ),
            rule(
                "!has(dyn(self.lifecycle).busyCpu) || has(self.lifecycle.idleTimeout)",
                "is required if lifecycle.busyCpu is set, which only puts off idle stops",
                ".lifecycle.idleTimeout",
            ),
            rule(
                "self.display.protocol == 'VNC' || self.sharing != 'View'",
                "can be View only on a VNC desktop; use Control or None",
                ".sharing",
            ),
            rule(
                "!self.hibernation.enabled || (self.resources.default.gpu == 0"
                " && (!has(self.resources.max) || !has(self.resources.max.gpu) || self.resources.max.gpu == 0))",
                "cannot be true for a template that offers GPUs, whose state cannot be checkpointed",
                ".hibernation.enabled",
            ),
            rule(
                "!(self.platformAssignsIds && self.runAsRoot)",
                "cannot be true together with runAsRoot",
                ".platformAssignsIds",
            ),
        )
    )

    image: str = Field(max_length=1024, pattern=r"^\S+$", description="The desktop's container image.")
    display_name: str | None = Field(
        None,
        max_length=100,
        description="The name under which people see this template, such as in the portal.",
    )
    description: str | None = Field(
        None, max_length=1000, description="A description that helps people choose this template."
    )
    namespaces: tuple[NamespaceName, ...] | None = Field(
        None,
        max_length=1024,
        description="The namespaces in which this template is offered and its desktops can start. If unset,"
        " that is every namespace, and an empty list means none. A change stops no running desktop.",
    )
    display: Display = Field(Display(), description="How to connect to the display server in the image.")
    agent: Agent = Field(Agent(), description="How to connect to the desktop agent, if the image has it.")
    resources: ResourcePolicy = Field(
        ResourcePolicy(), description="The default and maximum CPU, memory and GPUs of a desktop."
    )
    persistence: HomePolicy = Field(
        HomePolicy(), description="The mount path, size, StorageClass and backups of the user's home folder."
    )
    env: tuple[EnvVar, ...] | None = Field(
        None, max_length=128, description="Environment variables to set in the desktop's container."
    )
    run_as_root: bool = Field(
        False,
        description="Set this to true if the image must start as root. The session's namespace must then"
        " allow the baseline Pod Security level.",
    )
    platform_assigns_ids: bool = Field(
        False,
        description="If true, the desktop's Pod sets no runAsUser, runAsGroup or fsGroup, so that the platform can"
        " assign them. OpenShift needs this.",
    )
    lifecycle: Lifecycle = Field(
        Lifecycle(),
        description="Time limits, such as when an idle desktop stops and when a session expires. By default"
        " there are none.",
    )
    clipboard: Clipboard = Field(
        Clipboard.BOTH,
        description="The directions in which text may be copied between the browser and a VNC desktop.",
    )
    files: Clipboard | None = Field(
        None,
        description="The directions in which the agent may transfer files. If unset, it is the same as"
        " `clipboard`.",
    )
    tunnels: bool | None = Field(
        None,
        description="Whether the agent allows ssh and port forwarding. A tunnel can carry files both ways, so if"
        " this is unset, it is true only where `files` comes to Both.",
    )
    audio: Audio = Field(Audio(), description="The directions in which the agent may carry sound.")
    sharing: Sharing = Field(
        Sharing.CONTROL,
        description="The highest access that a session's `sharedWith` can grant. None turns sharing off.",
    )
    network: Network = Field(Network(), description="Restrictions on the desktop's outgoing network traffic.")
    hibernation: Hibernation = Field(
        Hibernation(),
        description="Settings for hibernation, which stops a desktop and later restores its running programs.",
    )
    pod_template: PodTemplate | None = Field(
        None,
        description="Changes to merge into the Pod that the operator builds, such as volumes, sidecars or a"
        " node selector.",
    )

    @property
    def connection(self) -> Connection:
        files = self.files or self.clipboard
        tunnels = files is Clipboard.BOTH if self.tunnels is None else self.tunnels
        agent = AgentConnection(port=self.agent.port, files=files, tunnels=tunnels, audio=self.audio)
        return Connection(
            display=self.display, clipboard=self.clipboard, agent=agent if self.agent.enabled else None
        )

    def is_offered_in(self, namespace: str) -> bool:
        return self.namespaces is None or namespace in self.namespaces


@dataclass(frozen=True, slots=True)
class Template:
    meta: Meta
    spec: TemplateSpec


@dataclass(frozen=True, slots=True)
class UnreadableTemplate:
    """A template whose stored spec is not valid for this release. `problem` says what is wrong with it."""

    meta: Meta
    problem: str


def read_template(body: Mapping[str, Any]) -> Template | UnreadableTemplate:
    meta = Meta.read(body)
    try:
        return Template(meta, TemplateSpec.model_validate(body.get("spec")))
    except ValidationError as error:
        return UnreadableTemplate(meta, describe_error(error, "spec"))
