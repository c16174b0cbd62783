apiVersion: v1
kind: Service
metadata:
  name: {{ include "vdi.name" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "vdi.operatorLabels" . | nindent 4 }}
spec:
  selector: {{- include "vdi.operatorSelector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
