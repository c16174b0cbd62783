{{- /*
The gateway checks a user's permissions, and then writes sessions under its own account. The admission policy
allows those writes only if the gateway has the verbs manage and use. It reads roles and bindings to know
in which namespaces to ask about a user, and when to ask again.
*/ -}}
{{- define "vdi.gateway.sessionRules" -}}
- {apiGroups: [vdi-operator.dev], resources: [vdisessions], verbs: [get, list, watch, create, patch, delete, manage]}
- {apiGroups: [vdi-operator.dev], resources: [vdirestores], verbs: [list, watch, create, delete]}
- {apiGroups: [vdi-operator.dev], resources: [vditemplates], verbs: [use]}
- {apiGroups: [""], resources: [pods, persistentvolumeclaims], verbs: [get, list, watch]}
- {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [list, watch]}
{{- end -}}

{{- define "vdi.gateway.clusterRules" -}}
- {apiGroups: [vdi-operator.dev], resources: [vditemplates], verbs: [get, list, watch]}
- {apiGroups: [vdi-operator.dev], resources: [vdiuserlocks], verbs: [get, list, watch, create, patch, delete, manage]}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
- {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles, clusterrolebindings], verbs: [list, watch]}
{{- end -}}

{{- define "vdi.gateway.systemRules" -}}
- {apiGroups: [""], resources: [secrets], resourceNames: [vdi-password-key, vdi-checkpoint-keys], verbs: [get]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [vdi-announcement], verbs: [get, list, watch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, create, patch, delete]}
{{ include "vdi.repositoryRules" . }}
{{- end -}}

{{- /*
RBAC cannot select Pods by label, so these rules allow a port-forward to every Pod in the namespace, including
the operator's. A port-forward over a websocket needs the verb get.
*/ -}}
{{- define "vdi.gateway.tunnelRules" -}}
- {apiGroups: [""], resources: [pods], verbs: [get, list]}
- {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
{{- end -}}

{{- if .Values.gateway.enabled }}
{{ include "vdi.account" (list . "gateway" (include "vdi.gatewayName" .)) }}
{{ include "vdi.boundRole" (dict
  "name" (printf "%s-tunnel" (include "vdi.gatewayName" .))
  "namespace" .Release.Namespace
  "labels" (include "vdi.gatewayLabels" .)
  "rules" (include "vdi.gateway.tunnelRules" .)
  "subjects" .Values.gateway.tunnelSubjects) }}
{{- end }}
