"""The kinds of object that the product reads or writes."""

from vdi_operator.api.meta import Resource

GROUP = "vdi-operator.dev"
VERSION = "v1alpha1"

SESSIONS = Resource(GROUP, VERSION, "vdisessions", "VDISession")
TEMPLATES = Resource(GROUP, VERSION, "vditemplates", "VDITemplate", namespaced=False)
POOLS = Resource(GROUP, VERSION, "vdipools", "VDIPool")
LOCKS = Resource(GROUP, VERSION, "vdiuserlocks", "VDIUserLock", namespaced=False)
RESTORES = Resource(GROUP, VERSION, "vdirestores", "VDIRestore")
HOME_BACKUPS = Resource(GROUP, VERSION, "vdihomebackups", "VDIHomeBackup")

PVCS = Resource("", "v1", "persistentvolumeclaims", "PersistentVolumeClaim")
CLAIMS = PVCS  # A released name, which other projects may import.
CONFIG_MAPS = Resource("", "v1", "configmaps", "ConfigMap")
EVENTS = Resource("", "v1", "events", "Event")
NODES = Resource("", "v1", "nodes", "Node", namespaced=False)
PODS = Resource("", "v1", "pods", "Pod")
SECRETS = Resource("", "v1", "secrets", "Secret")
SERVICES = Resource("", "v1", "services", "Service")
DAEMON_SETS = Resource("apps", "v1", "daemonsets", "DaemonSet")
JOBS = Resource("batch", "v1", "jobs", "Job")
POLICIES = Resource("networking.k8s.io", "v1", "networkpolicies", "NetworkPolicy")
LEASES = Resource("coordination.k8s.io", "v1", "leases", "Lease")
OWN_USER_REVIEWS = Resource(
    "authentication.k8s.io", "v1", "selfsubjectreviews", "SelfSubjectReview", namespaced=False
)
ACCESS_REVIEWS = Resource(
    "authorization.k8s.io", "v1", "subjectaccessreviews", "SubjectAccessReview", namespaced=False
)
OWN_ACCESS_REVIEWS = Resource(
    "authorization.k8s.io", "v1", "selfsubjectaccessreviews", "SelfSubjectAccessReview", namespaced=False
)
