{{- /*
The operator deletes sessions for deleteAfterExpiry, and the admission policy requires the verb manage for
that.
*/ -}}
{{- define "vdi.operator.sessionRules" -}}
- {apiGroups: [vdi-operator.dev], resources: [vdisessions], verbs: [get, list, watch, delete, manage]}
- {apiGroups: [vdi-operator.dev], resources: [vdipools, vdirestores], verbs: [get, list, watch]}
- {apiGroups: [vdi-operator.dev], resources: [vdihomebackups], verbs: [get, list, watch, create, delete]}
- apiGroups: [vdi-operator.dev]
  resources: [vdisessions/status, vdipools/status, vdirestores/status, vdihomebackups/status]
  verbs: [patch]
- apiGroups: [vdi-operator.dev]
  resources: [vdisessions/finalizers, vdipools/finalizers, vdirestores/finalizers, vdihomebackups/finalizers]
  verbs: [update]
- {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [batch], resources: [jobs/finalizers], verbs: [update]}
- {apiGroups: [apps], resources: [daemonsets], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [pods, services], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch, create, patch]}
- {apiGroups: [""], resources: [secrets], verbs: [get, create, delete]}
- {apiGroups: [""], resources: [events], verbs: [list, create]}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies/finalizers], verbs: [update]}
{{- end -}}

{{- define "vdi.operator.clusterRules" -}}
- {apiGroups: [vdi-operator.dev], resources: [vditemplates], verbs: [get, list, watch]}
- {apiGroups: [vdi-operator.dev], resources: [vdiuserlocks], verbs: [get, list, watch, patch]}
{{- if .Values.hibernation.enabled }}
- {apiGroups: [""], resources: [nodes], verbs: [list]}
{{- end }}
{{- end -}}

{{- /* RBAC cannot limit the verb create to one name, so create has rules of its own. */ -}}
{{- define "vdi.operator.systemRules" -}}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [vdi-operator], verbs: [get, update]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [vdi-gateway], verbs: [get]}
- {apiGroups: [""], resources: [secrets, events], verbs: [create]}
- {apiGroups: [""], resources: [secrets], resourceNames: [vdi-password-key], verbs: [get]}
- {apiGroups: [""], resources: [secrets], resourceNames: [vdi-checkpoint-keys], verbs: [get, update]}
- {apiGroups: [""], resources: [secrets], resourceNames: [vdi-lock-list], verbs: [get, update, delete]}
{{ include "vdi.repositoryRules" . }}
{{- end -}}

{{ include "vdi.account" (list . "operator" (include "vdi.name" .)) }}
