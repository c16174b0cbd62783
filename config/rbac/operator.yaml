# The rights that `vdi operator` needs, for a service account in the namespace vdi-system.
apiVersion: v1
kind: Namespace
metadata:
  name: vdi-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: vdi-operator
  namespace: vdi-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vdi-operator
rules:
  - {apiGroups: [vdi-operator.dev], resources: [vdisessions, vditemplates], verbs: [get, list, watch]}
  - {apiGroups: [vdi-operator.dev], resources: [vdisessions/status], verbs: [patch]}
  - {apiGroups: [vdi-operator.dev], resources: [vdisessions/finalizers], verbs: [update]}
  - {apiGroups: [""], resources: [pods, services], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch, create, patch]}
  - {apiGroups: [""], resources: [secrets], verbs: [get, create, delete]}
  - {apiGroups: [""], resources: [events], verbs: [list, create]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, list, watch, create, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: vdi-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: vdi-operator}
subjects:
  - {kind: ServiceAccount, name: vdi-operator, namespace: vdi-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: vdi-operator
  namespace: vdi-system
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: vdi-operator
  namespace: vdi-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: vdi-operator}
subjects:
  - {kind: ServiceAccount, name: vdi-operator, namespace: vdi-system}
