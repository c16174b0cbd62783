{{- /* The replicas keep their pulses here. It is shipped, because RBAC cannot limit a create to one name. */ -}}
{{- if .Values.gateway.enabled }}
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: vdi-gateway
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "vdi.gatewayLabels" . | nindent 4 }}
{{- end }}
