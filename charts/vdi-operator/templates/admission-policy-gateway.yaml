{{- /*
The gateway creates a Lease for each sign-out and connection, so RBAC cannot name them. This keeps it from
writing any other, such as the one that elects the operator's leader.
*/ -}}
{{- if and .Values.gateway.enabled .Values.admissionPolicy.enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "vdi.gatewayName" . | quote }}
  labels: {{- include "vdi.gatewayLabels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}}
    resourceRules:
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], resources: [leases], operations: [CREATE, UPDATE, DELETE]}
  matchConditions:
    - name: by-the-gateway
      expression: >-
        request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "vdi.gatewayName" . }}'
  validations:
    - expression: "request.name == 'vdi-gateway' || request.name.startsWith('vdi-gateway-')"
      reason: Forbidden
      message: The gateway may write only Leases whose names begin with vdi-gateway.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "vdi.gatewayName" . | quote }}
  labels: {{- include "vdi.gatewayLabels" . | nindent 4 }}
spec:
  policyName: {{ include "vdi.gatewayName" . | quote }}
  validationActions: [Deny]
{{- end }}
