"""Labels, annotations and object names. Stored objects depend on these: they never change."""

import hashlib
from functools import lru_cache

from vdi_operator.api.resources import GROUP

PRODUCT = "vdi-operator"

MANAGED_BY_LABEL = "app.kubernetes.io/managed-by"
MANAGED_SELECTOR = f"{MANAGED_BY_LABEL}={PRODUCT}"
SESSION_LABEL = f"{GROUP}/session"
SESSION_UID_LABEL = f"{GROUP}/session-uid"
TEMPLATE_LABEL = f"{GROUP}/template"
POOL_LABEL = f"{GROUP}/pool"
PRE_PULL_LABEL = f"{GROUP}/pre-pull"
# On a backup Job and its Pod: backup, restore or erase, and the name of the home's PVC.
TASK_LABEL = f"{GROUP}/backup-task"
HOME_LABEL = f"{GROUP}/home"
ROSTER_LABEL = f"{GROUP}/roster"

# Annotations on a session. Clients write them to report activity, wake, stop or restart a desktop, and sign in.
ACTIVITY_ANNOTATION = f"{GROUP}/activity"
WAKE_ANNOTATION = f"{GROUP}/wake"
STOP_ANNOTATION = f"{GROUP}/stop"
RESTART_ANNOTATION = f"{GROUP}/restart"
TICKET_ANNOTATION = f"{GROUP}/ticket"
# On a session: the time of the latest request to reset the desktop's settings. On a Pod: when it lapses.
RESET_SETTINGS_ANNOTATION = f"{GROUP}/reset-settings"
# On a session: a new value asks for a backup now. On a backup Job: a digest of the value that it answers.
BACKUP_ANNOTATION = f"{GROUP}/backup"
# On a session: who suspended it. actions/suspension.py says what it holds.
SUSPENDED_BY_ANNOTATION = f"{GROUP}/suspended-by"

# On a VDIUserLock: who made it. Naming someone else takes the verb "manage" on locks.
LOCKED_BY_ANNOTATION = f"{GROUP}/locked-by"

# On a session: a JSON list of the fields and shares that its roster has set.
ROSTER_FIELDS_ANNOTATION = f"{GROUP}/roster-fields"

# Annotations on a PVC, which record whose home it is. A Pod has the user annotation too.
SESSION_ANNOTATION = f"{GROUP}/session"
USER_ANNOTATION = f"{GROUP}/user"
# On a PVC: when a desktop that had the home last stopped, in RFC 3339. controller/last_use.py writes it.
LAST_USED = f"{GROUP}/last-used"
# On a home that has outlived its session: the template that the session named.
LAST_TEMPLATE = f"{GROUP}/last-template"
# On a PVC that has no session: a time since which it has certainly not been used. policy/last_use.py says why.
UNUSED_SINCE = f"{GROUP}/unused-since"

# On a Pod: a digest of the manifest that it was built from, which shows when the Pod is outdated.
BUILD_ANNOTATION = f"{GROUP}/build"
# On a Pod and its Secret: the ID of the key from which the password was derived.
KEY_ANNOTATION = f"{GROUP}/password-key"
# On a Pod: how to connect to its desktop. The template may have been edited since the Pod started.
CONNECTION_ANNOTATION = f"{GROUP}/connection"
GPUS_ANNOTATION = f"{GROUP}/gpus"
DO_NOT_DISRUPT = {
    "karpenter.sh/do-not-disrupt": "true",
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
}
"""On a Pod: keeps node autoscalers from evicting a desktop to pack nodes. A warm Pod gets these when it is adopted."""
# On a Pod that a pool started: the pool, and the time at which a session adopted the Pod.
POOL_ANNOTATION = f"{GROUP}/pool"
CLAIMED_ANNOTATION = f"{GROUP}/claimed"
# On the Pod of a desktop that can hibernate. workload/checkpoints.py says what they hold.
CHECKPOINT_REQUEST_ANNOTATION = f"{GROUP}/checkpoint-request"
CHECKPOINT_REPORT_ANNOTATION = f"{GROUP}/checkpoint-report"
RESTORES_ANNOTATION = f"{GROUP}/restores"
START_REPORT_ANNOTATION = f"{GROUP}/start-report"
# On a session's Secret: the UID of the adopted Pod whose password the Secret holds.
PASSWORD_OF_ANNOTATION = f"{GROUP}/password-of"

# On a Node, written by its hibernation agent. "proven" means that the node passed the agent's self-test.
PROVEN_LABEL, PROVEN = f"{GROUP}/hibernation", "proven"
STORE_LABEL = f"{GROUP}/checkpoint-store"
NODE_FAULT_ANNOTATION = f"{GROUP}/hibernation-fault"
RUNTIME_CLASS = "vdi-hibernation"

# The objects in the system namespace, where the operator and the gateway run.
KEY_SECRET = "vdi-password-key"
CHECKPOINT_KEYS_SECRET = "vdi-checkpoint-keys"
LOCK_LIST_SECRET = "vdi-lock-list"
OPERATOR_LEASE = PRODUCT
GATEWAY_LEASE = "vdi-gateway"
ANNOUNCEMENT_CONFIG_MAP = "vdi-announcement"
# On the Leases that gateway replicas create to tell each other of sign-outs and connections.
GATEWAY_RECORD_LABEL = f"{GROUP}/gateway-record"
GATEWAY_LABELS = {"app.kubernetes.io/name": PRODUCT, "app.kubernetes.io/component": "gateway"}

DESKTOP_CONTAINER = "desktop"
DISPLAY_PORT = "display"
AGENT_PORT = "agent"
AGENT_TOKEN_VARIABLE = "VDI_AGENT_TOKEN"
HOME_VOLUME = "home"
PASSWORD_ENTRY = "password"


class Abridged(str):
    """Stands in a cache for a value that is too long to keep. It has the `digest` of the whole value."""

    __slots__ = ()

    @classmethod
    def of(cls, text: str, length: int) -> "Abridged":
        return cls(text[:length] + digest(text, 64))


def digest(text: str, length: int = 16) -> str:
    if isinstance(text, Abridged):
        return text[-64:][:length]
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:length]


def viewer_path(namespace: str, session: str) -> str:
    """The path of the gateway's page that opens a session's desktop."""
    return f"/desktops/{namespace}/{session}"


def host_name(session: str) -> str:
    return session.replace(".", "-")


@lru_cache(maxsize=256)  # One reconcile asks for the same name dozens of times.
def child_name(session: str, user: str) -> str:
    """The name that all of a session's children share. It is valid for a Service, which has the strictest rules."""
    # A session's name cannot contain "/", so different pairs of session and user hash different text.
    return f"vdi-{host_name(session)[:46].rstrip('-')}-{digest(f'{session}/{user}', 12)}"
