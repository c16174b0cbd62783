{{- /*
A policy cannot look up the session that a restore names. So the restore states whose it is, this policy checks
that against the caller, and the operator checks it against the session.
*/ -}}
{{- if .Values.admissionPolicy.enabled }}
{{- $name := printf "%s-restores" (include "vdi.name" .) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name | quote }}
  labels: {{- include "vdi.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [vdi-operator.dev]
        apiVersions: ["*"]
        resources: [vdirestores]
        operations: [CREATE, UPDATE, DELETE]
  variables:
    - name: spec
      expression: "request.operation == 'CREATE' ? object.spec : oldObject.spec"
  validations:
    # The last term admits the garbage collector and the namespace controller, as the policy for sessions does.
    - expression: >-
        variables.spec.?user.orValue('') == request.userInfo.username
        || authorizer.group('vdi-operator.dev').resource('vdisessions').namespace(request.namespace)
        .name(variables.spec.session).check('manage').allowed()
        || (request.operation != 'CREATE' && authorizer.group('').resource('namespaces')
        .namespace(request.namespace).name(request.namespace).check('delete').allowed())
      reason: Forbidden
      message: spec.user is not your user name, and you lack the verb "manage" on the session.
      messageExpression: >-
        'A restore of your own home needs spec.user "' + request.userInfo.username
        + '". Any other needs the verb "manage" on session "' + variables.spec.session + '".'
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
