{{- if .Values.admissionPolicy.enabled }}
{{- $name := printf "%s-pools" (include "vdi.name" .) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name | quote }}
  labels: {{- include "vdi.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  # Deleting, shrinking and edits of metadata pass, so no clean-up is ever held up.
  matchConstraints:
    resourceRules:
      - apiGroups: [vdi-operator.dev]
        apiVersions: ["*"]
        resources: [vdipools, vdipools/scale]
        operations: [CREATE, UPDATE]
  variables:
    - name: isScale
      expression: request.kind.kind == 'Scale'
    # A Scale leaves out a count of 0.
    - name: grows
      expression: object.?spec.?replicas.orValue(0) > oldObject.?spec.?replicas.orValue(0)
    - name: templates
      expression: authorizer.group('vdi-operator.dev').resource('vditemplates').namespace(request.namespace)
  validations:
    - expression: >-
        variables.isScale
        || (request.operation == 'UPDATE' && !variables.grows && object.spec.template == oldObject.spec.template
        && (oldObject.spec.prePull || !object.spec.prePull))
        || variables.templates.name(object.spec.template).check('use').allowed()
      reason: Forbidden
      message: You lack the verb "use" on the template in spec.template.
      messageExpression: >-
        'You may not fill a pool from template "' + object.spec.template + '". Pick another, or ask for the'
        + ' verb "use" on that vditemplate in namespace "' + request.namespace + '".'
    # A Scale does not say which template the pool has.
    - expression: "!variables.isScale || !variables.grows || variables.templates.check('use').allowed()"
      reason: Forbidden
      message: >-
        Growing a pool through its scale subresource needs the verb "use" on all vditemplates in its namespace.
        With "use" on only the pool's template, edit spec.replicas instead.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name | quote }}
  labels: {{- include "vdi.labels" . | nindent 4 }}
spec:
  policyName: {{ $name | quote }}
  validationActions: [Deny]
{{- end }}
