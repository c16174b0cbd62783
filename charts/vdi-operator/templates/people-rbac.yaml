{{- $name := include "vdi.name" . -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-user
  labels: {{- include "vdi.labels" . | nindent 4 }}
rules:
  - {apiGroups: [vdi-operator.dev], resources: [vdisessions], verbs: [get, list, watch, create, update, patch, delete]}
  {{- /* A restore names one of its owner's files, so other users may not list restores. */}}
  - {apiGroups: [vdi-operator.dev], resources: [vdirestores], verbs: [get, create, delete]}
  - {apiGroups: [vdi-operator.dev], resources: [vdihomebackups], verbs: [get, list, watch]}
  {{- with .Values.rbac.userTemplates }}
  - apiGroups: [vdi-operator.dev]
    resources: [vditemplates]
    verbs: [use]
    {{- if not (has "*" .) }}
    resourceNames: {{ toJson . }}
    {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-view
  labels: {{- include "vdi.labels" . | nindent 4 }}
    {{- if .Values.rbac.aggregate }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    {{- end }}
rules:
  - {apiGroups: [vdi-operator.dev], resources: [vdisessions, vditemplates, vdipools, vdipools/scale], verbs: [get, list, watch]}
  - {apiGroups: [vdi-operator.dev], resources: [vdirestores, vdihomebackups], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-edit
  labels: {{- include "vdi.labels" . | nindent 4 }}
    {{- if .Values.rbac.aggregate }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    {{- end }}
rules:
  - {apiGroups: [vdi-operator.dev], resources: [vdisessions], verbs: [get, list, watch, create, update, patch, delete]}
  - {apiGroups: [vdi-operator.dev], resources: [vdirestores], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [vdi-operator.dev], resources: [vdihomebackups], verbs: [get, list, watch]}
  - {apiGroups: [vdi-operator.dev], resources: [vditemplates], verbs: [use]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-admin
  labels: {{- include "vdi.labels" . | nindent 4 }}
    {{- if .Values.rbac.aggregate }}
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    {{- end }}
rules:
  - apiGroups: [vdi-operator.dev]
    resources: [vdisessions]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection, manage, observe]
  - apiGroups: [vdi-operator.dev]
    resources: [vdipools, vdirestores]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - {apiGroups: [vdi-operator.dev], resources: [vdipools/scale], verbs: [get, update, patch]}
  - {apiGroups: [vdi-operator.dev], resources: [vdihomebackups], verbs: [get, list, watch, patch, delete]}
  - {apiGroups: [vdi-operator.dev], resources: [vditemplates], verbs: [use]}
  - {apiGroups: [vdi-operator.dev], resources: [vdiuserlocks], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-observer
  labels: {{- include "vdi.labels" . | nindent 4 }}
rules:
  - {apiGroups: [vdi-operator.dev], resources: [vdisessions], verbs: [get, list, watch, observe]}
---
{{- /*
Locks are cluster-scoped, so this role needs a ClusterRoleBinding. It reads sessions so that "vdi lock" can say
which desktops it stops.
*/}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-locker
  labels: {{- include "vdi.labels" . | nindent 4 }}
rules:
  - {apiGroups: [vdi-operator.dev], resources: [vdiuserlocks], verbs: [get, list, watch, create, update, patch, delete]}
  - {apiGroups: [vdi-operator.dev], resources: [vdisessions], verbs: [get, list]}
---
{{- /*
Templates are cluster-scoped, so listing them needs a ClusterRoleBinding. A RoleBinding cannot grant it.
*/}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-template-reader
  labels: {{- include "vdi.labels" . | nindent 4 }}
  {{- if and .Values.defaultTemplate.enabled (include "vdi.templatesAreServed" .) }}
  {{- /*
  This records that Helm has adopted the default template. default-template.yaml reads it in the next upgrade.
  */}}
  annotations:
    vdi-operator.dev/released-template: {{ .Values.defaultTemplate.name | quote }}
  {{- end }}
rules:
  - {apiGroups: [vdi-operator.dev], resources: [vditemplates], verbs: [get, list, watch]}
{{- with .Values.rbac.templateReaders }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-template-reader
  labels: {{- include "vdi.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-template-reader}
subjects: {{- toYaml . | nindent 2 }}
{{- end }}
