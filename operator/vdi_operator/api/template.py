"""VDITemplate: a kind of desktop that an administrator offers."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any

from pydantic import ConfigDict, Field, ValidationError, WithJsonSchema

from vdi_operator.api.borrowed import EgressRule, EnvVar
from vdi_operator.api.fields import Bytes, Cpu, Duration, Gpus, Model, checked, describe_error, rule
from vdi_operator.api.meta import Json, Meta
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

    type: AuthType = Field(AuthType.VNC, description="How the image asks for the session's password.")
    secret_env: str = Field(
        "VNC_PW",
        max_length=253,
        pattern="^[A-Za-z_][A-Za-z0-9_]*$",
        description="The environment variable from which the image takes the password.",
    )
    username: str | None = Field(
        None, max_length=64, pattern="^[!-9;-~]+$", description="The user name, for type Basic."
    )
    cookie: str | None = Field(
        None,
        max_length=64,
        pattern="^[A-Za-z0-9_-]+$",
        description="For type Token: send it as the cookie of this name, not in the Authorization header.",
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

    protocol: Protocol = Field(Protocol.VNC, description="What the image speaks.")
    port: int = Field(5901, ge=1, le=65535, description="Where it listens. It is ready once this accepts.")
    auth: Auth = Field(Auth(), description="How it is protected.")


class Connection(Model):
    """What a Pod records of its template, for the gateway."""

    display: Display
    clipboard: Clipboard


class DefaultResources(Model):
    cpu: Cpu = Field("1", description='Cores, from 0.001 to 9999: 2, 0.5, "2" or 500m.')
    memory: Bytes = Field("2Gi", description="Memory, such as 4Gi.")
    gpu: Gpus = Field(0, description="Whole GPUs.")


class ResourcePolicy(Model):
    default: DefaultResources = Field(DefaultResources(), description="What a session gets unless it asks.")
    max: Resources | None = Field(
        None, description="The most that a session may have. One that asks for more fails. Unset is no limit."
    )
    cpu_request_ratio: float = Field(
        0.25, gt=0, le=1, description="The CPU request, as a share of the limit. Memory is requested in full."
    )
    gpu_resource_name: str = Field(
        "nvidia.com/gpu",
        max_length=253,
        pattern="^[a-z0-9.-]+/[A-Za-z0-9._-]+$",
        description="The extended resource that `gpu` counts.",
    )
    shm_size: Bytes = Field("512Mi", description="The size of /dev/shm. What it holds counts as memory.")


class HomePolicy(Model):
    mount_path: str = Field(
        "/home/user", max_length=1024, pattern="^/.+$", description="Where the home is mounted. Also $HOME."
    )
    default_size: Bytes = Field("10Gi", description="The size of a new home unless its session asks.")
    max_size: Bytes | None = Field(
        None, description="The most that a session may ask for. Unset is no limit."
    )
    storage_class_name: str | None = Field(
        None, max_length=253, description="The class of new homes, if not the cluster's default."
    )


class Lifecycle(Model):
    start_timeout: Duration | None = Field(
        None, description="A desktop that is not ready after this long shows as Failed. It goes on trying."
    )
    idle_timeout: Duration | None = Field(
        None, description="A desktop without input for this long is suspended, until it is next opened."
    )
    warning_period: Duration = Field(
        "5m", description="How long before a stop StoppingSoon is set. At most half of the limit counts."
    )
    max_run_time: Duration | None = Field(
        None, description="The longest run, and so the most that a session's `timeout` may be."
    )
    max_lifetime: Duration | None = Field(
        None, description="A session expires this long after its creation, and `expiresAt` may be no later."
    )
    delete_after_expiry: Duration | None = Field(
        None, description="An expired session is deleted after this long. Its home follows `reclaimPolicy`."
    )


class Network(Model):
    egress: tuple[EgressRule, ...] | None = Field(
        None,
        max_length=64,
        description="NetworkPolicy egress rules. Unset is unrestricted; a list, even an empty one, also"
        " allows DNS. A change applies at once.",
    )


class Hibernation(Model):
    enabled: bool = Field(
        False,
        description="Experimental. Allows `state: Hibernated`, and makes idle stops hibernate. Its desktops run"
        " only on nodes that are set up for it. A change applies at the next start.",
    )


Text = Annotated[str, Field(max_length=32768)]
AnyObject = Annotated[Json, WithJsonSchema({"type": "object", "x-kubernetes-preserve-unknown-fields": True})]


class PodMetadata(Model):
    labels: dict[str, Text] | None = Field(None, max_length=64, description="Labels to add.")
    annotations: dict[str, Text] | None = Field(None, max_length=64, description="Annotations to add.")


class PodTemplate(Model):
    metadata: PodMetadata | None = Field(None, description="The Pod's metadata.")
    spec: AnyObject | None = Field(
        None,
        description='Part of a PodSpec. Maps merge, and lists merge by name. The main container is "desktop".',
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
        )
    )

    image: str = Field(max_length=1024, pattern=r"^\S+$", description="The desktop's container image.")
    display_name: str | None = Field(None, max_length=100, description="A name for people.")
    description: str | None = Field(None, max_length=1000, description="What the desktop is for.")
    display: Display = Field(Display(), description="How the desktop is reached.")
    resources: ResourcePolicy = Field(ResourcePolicy(), description="CPU, memory and GPUs.")
    persistence: HomePolicy = Field(HomePolicy(), description="The home folder.")
    env: tuple[EnvVar, ...] | None = Field(None, max_length=128, description="Environment variables.")
    run_as_root: bool = Field(
        False, description="For images that start as root. They need the baseline Pod Security level."
    )
    lifecycle: Lifecycle = Field(Lifecycle(), description="Limits in time. None is set by default.")
    clipboard: Clipboard = Field(
        Clipboard.BOTH, description="Which way text may be copied between the browser and a VNC desktop."
    )
    sharing: Sharing = Field(Sharing.CONTROL, description="The most that a session's `sharedWith` grants.")
    network: Network = Field(Network(), description="What the desktop may reach.")
    hibernation: Hibernation = Field(Hibernation(), description="Stopping without ending programs.")
    pod_template: PodTemplate | None = Field(None, description="Laid over the Pod that the operator builds.")


@dataclass(frozen=True, slots=True)
class Template:
    meta: Meta
    spec: TemplateSpec


@dataclass(frozen=True, slots=True)
class UnreadableTemplate:
    meta: Meta
    problem: str


def read_template(body: Mapping[str, Any]) -> Template | UnreadableTemplate:
    meta = Meta.read(body)
    try:
        return Template(meta, TemplateSpec.model_validate(body.get("spec")))
    except ValidationError as error:
        return UnreadableTemplate(meta, describe_error(error, "spec"))
