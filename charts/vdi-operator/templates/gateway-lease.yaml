{{- /*
The gateway's replicas write their heartbeats to this Lease. Where it is not applied, as under Argo CD, the
operator or the gateway creates it.
*/ -}}
{{- if .Values.gateway.enabled }}
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: vdi-gateway
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "vdi.gatewayLabels" . | nindent 4 }}
{{- end }}
