{{- $operator := .Values.operator -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "vdi.name" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "vdi.operatorLabels" . | nindent 4 }}
spec:
  replicas: {{ $operator.replicas }}
  selector:
    matchLabels: {{- include "vdi.operatorSelector" . | nindent 6 }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata: {{- include "vdi.podMetadata" (list . "operator") | nindent 6 }}
    spec:
      serviceAccountName: {{ include "vdi.name" . | quote }}
      {{- include "vdi.podSettings" (list . "operator") | nindent 6 }}
      containers:
        - name: operator
          args:
            - operator
            - --listen=:8080
            - --helm-release={{ .Release.Name }}
            {{- include "vdi.serverFlags" (list . "operator") | nindent 12 }}
            {{- include "vdi.backupFlags" . | nindent 12 }}
            {{- with $operator.maxRunningPerUser }}
            - --max-running-per-user={{ int . }}
            {{- end }}
            {{- with .Values.gateway.url }}
            - --gateway-url={{ . }}
            {{- end }}
          {{- with $operator.extraEnv }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
          {{- include "vdi.containerSettings" (list . "operator") | nindent 10 }}
