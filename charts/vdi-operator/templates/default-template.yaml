{{- /*
Helm cannot install a custom resource in the same manifest as its new CRD. So while the CRD is absent, a hook
creates the template. It carries Helm's ownership labels and annotations, which let the next upgrade adopt it
as an ordinary resource.
*/ -}}

{{- define "vdi.templatesAreServed" -}}
{{- if .Capabilities.APIVersions.Has "vdi-operator.dev/v1alpha1/VDITemplate" }}true{{ end -}}
{{- end -}}

{{- /*
Without server-side apply, Helm adopts a custom resource but does not patch it. If the values change in the
upgrade that adopts the template, the hook must replace it. Takes a list: the root context, and the digest of
the desired spec.
*/ -}}
{{- define "vdi.adoptionWouldLoseChanges" -}}
{{- $root := index . 0 -}}
{{- $name := $root.Values.defaultTemplate.name -}}
{{- with lookup "vdi-operator.dev/v1alpha1" "VDITemplate" "" $name -}}
  {{- $record := lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" (printf "%s-template-reader" (include "vdi.name" $root)) -}}
  {{- $adopted := eq $name (dig "metadata" "annotations" "vdi-operator.dev/released-template" "" $record) -}}
  {{- $changed := ne (index $ 1) (dig "metadata" "annotations" "vdi-operator.dev/values-digest" "" .) -}}
  {{- $serverSide := false -}}
  {{- range .metadata.managedFields -}}
    {{- if and (eq .manager "helm") (eq .operation "Apply") -}}
      {{- $serverSide = not (hasPrefix "v3" $root.Capabilities.HelmVersion.Version) -}}
    {{- end -}}
  {{- end -}}
  {{- if and $changed (not $adopted) (not $serverSide) }}true{{ end -}}
{{- end -}}
{{- end -}}

{{- if .Values.defaultTemplate.enabled }}
{{- $spec := deepCopy (.Values.defaultTemplate.spec | default dict) }}
{{- $_ := set $spec "image" (include "vdi.image" (list . .Values.defaultTemplate.image)) }}
{{- /*
The agent opens channels, so an upgrade must not turn it on for a template that restricts the clipboard. A changed
display means an image that is not built from images/desktop. A tunnel would be a way round egress rules.
*/}}
{{- if and (not (hasKey $spec "agent")) (not $spec.display) (eq ($spec.clipboard | default "Both") "Both") }}
{{- $_ := set $spec "agent" (dict "enabled" true) }}
{{- if and (not (hasKey $spec "tunnels")) (kindIs "slice" (get ($spec.network | default dict) "egress")) }}
{{- $_ := set $spec "tunnels" false }}
{{- end }}
{{- end }}
{{- $digest := toJson $spec | sha256sum | trunc 16 }}
{{- $forms := list "hook" }}
{{- if include "vdi.templatesAreServed" . }}
{{- $forms = empty (include "vdi.adoptionWouldLoseChanges" (list . $digest)) | ternary (list "resource") (list "resource" "hook") }}
{{- end }}
{{- range $forms }}
---
apiVersion: vdi-operator.dev/v1alpha1
kind: VDITemplate
metadata:
  name: {{ $.Values.defaultTemplate.name | quote }}
  labels: {{- include "vdi.labels" $ | nindent 4 }}
  annotations:
    vdi-operator.dev/values-digest: {{ $digest | quote }}
    helm.sh/resource-policy: keep
    {{- if eq . "hook" }}
    helm.sh/hook: post-install,post-upgrade,post-rollback
    meta.helm.sh/release-name: {{ $.Release.Name | quote }}
    meta.helm.sh/release-namespace: {{ $.Release.Namespace | quote }}
    {{- end }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}
{{- end }}
