{{- if .Values.gateway.enabled }}
{{ include "vdi.disruptionBudget" (list . "gateway" (include "vdi.gatewayName" .)) }}
{{- end }}
