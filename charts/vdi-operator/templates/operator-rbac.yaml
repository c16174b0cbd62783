{{- define "vdi.sessionRules" -}}
- {apiGroups: [vdi-operator.dev], resources: [vdisessions], verbs: [get, list, watch]}
- {apiGroups: [vdi-operator.dev], resources: [vdisessions/status], verbs: [patch]}
- {apiGroups: [vdi-operator.dev], resources: [vdisessions/finalizers], verbs: [update]}
- {apiGroups: [""], resources: [pods, services], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch, create, patch]}
- {apiGroups: [""], resources: [secrets], verbs: [get, create, delete]}
- {apiGroups: [""], resources: [events], verbs: [list, create]}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, list, watch, create, patch, delete]}
{{- end -}}

{{- define "vdi.operatorSubject" -}}
{kind: ServiceAccount, name: {{ include "vdi.name" . | quote }}, namespace: {{ .Release.Namespace | quote }}}
{{- end -}}

{{- $name := include "vdi.name" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "vdi.operatorLabels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name | quote }}
  labels: {{- include "vdi.operatorLabels" . | nindent 4 }}
rules:
  - {apiGroups: [vdi-operator.dev], resources: [vditemplates], verbs: [get, list, watch]}
  {{- if not .Values.watchNamespaces }}
  {{- include "vdi.sessionRules" . | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name | quote }}
  labels: {{- include "vdi.operatorLabels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name | quote }}}
subjects:
  - {{ include "vdi.operatorSubject" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "vdi.operatorLabels" . | nindent 4 }}
rules:
  {{- /* RBAC cannot limit create to a name. */}}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [vdi-operator], verbs: [get, update]}
  - {apiGroups: [""], resources: [secrets, events], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [vdi-password-key], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "vdi.operatorLabels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name | quote }}}
subjects:
  - {{ include "vdi.operatorSubject" . }}
{{- range .Values.watchNamespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-sessions
  namespace: {{ . | quote }}
  labels: {{- include "vdi.operatorLabels" $ | nindent 4 }}
rules: {{- include "vdi.sessionRules" $ | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-sessions
  namespace: {{ . | quote }}
  labels: {{- include "vdi.operatorLabels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-sessions}
subjects:
  - {{ include "vdi.operatorSubject" $ }}
{{- end }}
