{{- $gateway := .Values.gateway }}
{{- $name := include "vdi.gatewayName" . }}
{{- $hosts := list (include "vdi.portalHost" .) }}
{{- with $gateway.desktopDomain }}
{{- $hosts = append $hosts (printf "*.%s" .) }}
{{- end }}

{{- if and $gateway.enabled $gateway.ingress.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "vdi.gatewayLabels" . | nindent 4 }}
  {{- with $gateway.ingress.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with $gateway.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: {{ toJson $hosts }}
      {{- with $gateway.ingress.tlsSecretName }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    {{- range $hosts }}
    - host: {{ quote . }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend: {service: {name: {{ $name | quote }}, port: {name: http}}}
    {{- end }}
{{- end }}

{{- if and $gateway.enabled $gateway.httpRoute.enabled }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "vdi.gatewayLabels" . | nindent 4 }}
  {{- with $gateway.httpRoute.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  parentRefs: {{- toYaml $gateway.httpRoute.parentRefs | nindent 4 }}
  hostnames: {{ toJson $hosts }}
  rules:
    - matches: [{path: {type: PathPrefix, value: /}}]
      backendRefs: [{group: "", kind: Service, name: {{ $name | quote }}, port: 80, weight: 1}]
      {{- with $gateway.httpRoute.requestTimeout }}
      timeouts: {request: {{ quote . }}}
      {{- end }}
{{- end }}
