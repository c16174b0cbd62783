{{- if .Values.operator.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "vdi.name" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "vdi.operatorLabels" . | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.operator.podDisruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "vdi.operatorSelector" . | nindent 6 }}
{{- end }}
