{{- if .Values.gateway.enabled }}
{{- include "vdi.checkGateway" . }}
{{- $gateway := .Values.gateway }}
{{- $oidc := $gateway.oidc }}
{{- /* "helm upgrade --reuse-values" from a release without branding leaves it unset. */}}
{{- $branding := $gateway.branding | default dict }}
{{- $logo := $branding.logoConfigMap | default dict }}
{{- $logoFile := $logo.key | default "logo.svg" }}
{{- /* Free text has its dollar signs doubled, because Kubernetes expands $(NAME) in an argument. */}}
{{- $flags := dict
  "name" ($branding.name | default "" | replace "$" "$$")
  "logo" (and $logo.name (printf "/etc/vdi/logo/%s" $logoFile))
  "support-url" ($branding.supportUrl | default "" | replace "$" "$$")
  "url" $gateway.url
  "desktop-domain" $gateway.desktopDomain
  "namespace-discovery" (eq ($gateway.namespaceDiscovery | default "") "Reviews" | ternary "Reviews" "")
  "sign-in-seconds" (int $gateway.signInSeconds)
  "ping-seconds" (int $gateway.pingSeconds)
  "max-sessions-per-user" (int $gateway.maxSessionsPerUser)
  "max-connections-per-user" (int $gateway.maxConnectionsPerUser) }}
{{- if $oidc.issuerUrl }}
{{- $flags = merge $flags (dict
  "oidc-issuer-url" $oidc.issuerUrl
  "oidc-client-id" $oidc.clientId
  "oidc-scopes" $oidc.scopes
  "oidc-username-claim" $oidc.usernameClaim
  "oidc-username-prefix" $oidc.usernamePrefix
  "oidc-groups-claim" $oidc.groupsClaim
  "oidc-groups-prefix" $oidc.groupsPrefix
  "oidc-ca-file" (and $oidc.caConfigMap.name "/etc/vdi/oidc/ca.crt")) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "vdi.gatewayName" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "vdi.gatewayLabels" . | nindent 4 }}
spec:
  replicas: {{ $gateway.replicas }}
  selector:
    matchLabels: {{- include "vdi.gatewaySelector" . | nindent 6 }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata: {{- include "vdi.podMetadata" (list . "gateway") | nindent 6 }}
    spec:
      serviceAccountName: {{ include "vdi.gatewayName" . | quote }}
      {{- include "vdi.podSettings" (list . "gateway") | nindent 6 }}
      containers:
        - name: gateway
          args:
            - gateway
            - --listen=:8080
            - --health-listen=:8081
            {{- include "vdi.serverFlags" (list . "gateway") | nindent 12 }}
            {{- range $gateway.sessionNamespaces }}
            - --session-namespace={{ . }}
            {{- end }}
            {{- range $flag, $value := $flags }}
            {{- if $value }}
            - {{ printf "--%s=%v" $flag $value | quote }}
            {{- end }}
            {{- end }}
            {{- if and $oidc.issuerUrl $oidc.postLogoutRedirect }}
            - --oidc-post-logout-redirect
            {{- end }}
          {{- if or $oidc.clientSecret.name $gateway.extraEnv }}
          env:
            {{- if $oidc.clientSecret.name }}
            - name: VDI_OIDC_CLIENT_SECRET
              valueFrom: {secretKeyRef: {{ toJson $oidc.clientSecret }}}
            {{- end }}
            {{- with $gateway.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
          ports:
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 8081}
          {{- include "vdi.containerSettings" (list . "gateway") | nindent 10 }}
          {{- if hasPrefix "https://" $gateway.url }}
          {{- /*
          A proxy keeps sending requests for a moment after the Pod has left the Service, so the gateway stops
          late.
          */}}
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          {{- end }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if $oidc.caConfigMap.name }}
            - {name: oidc-ca, mountPath: /etc/vdi/oidc, readOnly: true}
            {{- end }}
            {{- if $logo.name }}
            - {name: logo, mountPath: /etc/vdi/logo, readOnly: true}
            {{- end }}
      volumes:
        {{- /* restic reads some of the backup storage's credentials from files, which stay off the node's disk. */}}
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 16Mi}}
        {{- if $logo.name }}
        - name: logo
          configMap:
            name: {{ $logo.name | quote }}
            items: [{key: {{ $logoFile | quote }}, path: {{ $logoFile | quote }}}]
        {{- end }}
        {{- if $oidc.caConfigMap.name }}
        - name: oidc-ca
          configMap:
            name: {{ $oidc.caConfigMap.name | quote }}
            items: [{key: {{ $oidc.caConfigMap.key | quote }}, path: ca.crt}]
        {{- end }}
{{- end }}
