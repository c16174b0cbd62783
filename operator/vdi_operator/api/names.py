"""Labels, annotations and object names. Stored objects depend on these: they never change."""

import hashlib

from vdi_operator.api.resources import GROUP

PRODUCT = "vdi-operator"

MANAGED_BY_LABEL = "app.kubernetes.io/managed-by"
MANAGED_SELECTOR = f"{MANAGED_BY_LABEL}={PRODUCT}"
SESSION_LABEL = f"{GROUP}/session"
SESSION_UID_LABEL = f"{GROUP}/session-uid"
TEMPLATE_LABEL = f"{GROUP}/template"
POOL_LABEL = f"{GROUP}/pool"
PRE_PULL_LABEL = f"{GROUP}/pre-pull"

# On a session.
ACTIVITY_ANNOTATION = f"{GROUP}/activity"
WAKE_ANNOTATION = f"{GROUP}/wake"
RESTART_ANNOTATION = f"{GROUP}/restart"
TICKET_ANNOTATION = f"{GROUP}/ticket"

# On a claim: whose home it is. The second is on a Pod too.
SESSION_ANNOTATION = f"{GROUP}/session"
USER_ANNOTATION = f"{GROUP}/user"

# On a Pod: a digest of what was built. On a Pod and its Secret: the key behind the password.
BUILD_ANNOTATION = f"{GROUP}/build"
KEY_ANNOTATION = f"{GROUP}/password-key"
# On a Pod: how its desktop is reached, which later edits of its template do not change.
CONNECTION_ANNOTATION = f"{GROUP}/connection"
GPUS_ANNOTATION = f"{GROUP}/gpus"
# On a Pod that was started warm: by which pool, and when a session took it.
POOL_ANNOTATION = f"{GROUP}/pool"
CLAIMED_ANNOTATION = f"{GROUP}/claimed"
# On the Pod of a desktop that can hibernate. workload/checkpoints.py says what they hold.
CHECKPOINT_REQUEST_ANNOTATION = f"{GROUP}/checkpoint-request"
CHECKPOINT_REPORT_ANNOTATION = f"{GROUP}/checkpoint-report"
RESTORES_ANNOTATION = f"{GROUP}/restores"
START_REPORT_ANNOTATION = f"{GROUP}/start-report"
# On a session's Secret: the UID of the warm Pod whose password it holds.
PASSWORD_OF_ANNOTATION = f"{GROUP}/password-of"

# On a Node, by its hibernation agent.
PROVEN_LABEL, PROVEN = f"{GROUP}/hibernation", "proven"
STORE_LABEL = f"{GROUP}/checkpoint-store"
NODE_FAULT_ANNOTATION = f"{GROUP}/hibernation-fault"
RUNTIME_CLASS = "vdi-hibernation"

# In the operator's namespace.
KEY_SECRET = "vdi-password-key"
OPERATOR_LEASE = PRODUCT
GATEWAY_LEASE = "vdi-gateway"
GATEWAY_LABELS = {"app.kubernetes.io/name": PRODUCT, "app.kubernetes.io/component": "gateway"}

DESKTOP_CONTAINER = "desktop"
DISPLAY_PORT = "display"
HOME_VOLUME = "home"
PASSWORD_ENTRY = "password"


def digest(text: str, length: int = 16) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:length]


def viewer_path(namespace: str, session: str) -> str:
    """The page of the gateway that opens a session."""
    return f"/desktops/{namespace}/{session}"


def host_name(session: str) -> str:
    return session.replace(".", "-")


def child_name(session: str, user: str) -> str:
    """The name of all of a session's children. It is a valid Service name, the strictest kind."""
    # A session's name holds no "/", so no two pairs give the same text.
    return f"vdi-{host_name(session)[:46].rstrip('-')}-{digest(f'{session}/{user}', 12)}"
