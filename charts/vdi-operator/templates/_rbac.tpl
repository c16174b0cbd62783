{{- /*
A role and its binding. Takes a map: name, labels, rules (as YAML), subjects (with none there is no binding), and
namespace (with none they hold across the cluster).
*/ -}}
{{- define "vdi.boundRole" -}}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" -}}
{{- $metadata := dict "name" .name "labels" (fromYaml .labels) -}}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- .rules | nindent 2 }}
{{- if .subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .name | quote }}}
subjects: {{- toYaml .subjects | nindent 2 }}
{{- end }}
{{- end -}}

{{- /*
A component's service account and its roles. Takes the root, the component's name and the account's. The rules are
the templates vdi.COMPONENT.clusterRules, .homeRules (in the release's namespace) and .sessionRules.
*/ -}}
{{- define "vdi.account" -}}
{{- $root := index . 0 -}}
{{- $component := index . 1 -}}
{{- $name := index . 2 -}}
{{- $labels := include (printf "vdi.%sLabels" $component) $root -}}
{{- $subject := dict "kind" "ServiceAccount" "name" $name "namespace" $root.Release.Namespace -}}
{{- $role := dict "name" $name "labels" $labels "subjects" (list $subject) -}}
{{- $sessionRules := include (printf "vdi.%s.sessionRules" $component) $root -}}
{{- $clusterRules := include (printf "vdi.%s.clusterRules" $component) $root -}}
{{- if not $root.Values.watchNamespaces -}}
{{- $clusterRules = printf "%s\n%s" $clusterRules $sessionRules -}}
{{- end -}}
{{- $homeRules := include (printf "vdi.%s.homeRules" $component) $root -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name | quote }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
{{ include "vdi.boundRole" (merge (dict "rules" $clusterRules) $role) }}
{{ include "vdi.boundRole" (merge (dict "rules" $homeRules "namespace" $root.Release.Namespace) $role) }}
{{- range $root.Values.watchNamespaces }}
{{ include "vdi.boundRole" (merge (dict "rules" $sessionRules "namespace" . "name" (printf "%s-sessions" $name)) $role) }}
{{- end }}
{{- end -}}
