{{- /* "helm upgrade --reuse-values" brings no defaults, so these templates work without the value backups. */ -}}

{{- define "vdi.repositorySecrets" -}}
{{- dig "repositorySecrets" (list "home-backups") (.Values.backups | default dict) | toJson -}}
{{- end -}}

{{- define "vdi.repositoryRules" -}}
{{- with include "vdi.repositorySecrets" . | fromJsonArray -}}
- {apiGroups: [""], resources: [secrets], resourceNames: {{ toJson . }}, verbs: [get]}
{{- end -}}
{{- end -}}

{{- define "vdi.backupFlags" -}}
- --backup-image={{ include "vdi.image" (list . .Values.image) }}
{{- range include "vdi.repositorySecrets" . | fromJsonArray }}
- --repository-secret={{ . }}
{{- end }}
{{- with (.Values.backups).maxJobs }}
- --max-backup-jobs={{ int . }}
{{- end }}
{{- with (.Values.backups).resources }}
- {{ printf "--backup-resources=%s" (toJson .) | quote }}
{{- end }}
{{- end -}}
