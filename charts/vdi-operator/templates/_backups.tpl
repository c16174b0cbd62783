{{- /* "helm upgrade --reuse-values" brings no defaults, so these templates work without the value backups. */ -}}

{{- define "vdi.repositoryRules" -}}
{{- with dig "repositorySecrets" (list "home-backups") (.Values.backups | default dict) -}}
- {apiGroups: [""], resources: [secrets], resourceNames: {{ toJson . }}, verbs: [get]}
{{- end -}}
{{- end -}}

{{- define "vdi.backupFlags" -}}
- --backup-image={{ include "vdi.image" (list . .Values.image) }}
{{- with (.Values.backups).maxJobs }}
- --max-backup-jobs={{ int . }}
{{- end }}
{{- with (.Values.backups).resources }}
- {{ printf "--backup-resources=%s" (toJson .) | quote }}
{{- end }}
{{- end -}}
