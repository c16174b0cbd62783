{{- /* What may be written into a VDIUserLock. */ -}}
{{- if .Values.admissionPolicy.enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ printf "%s-locking" (include "vdi.name" .) | quote }}
  labels: {{- include "vdi.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [vdi-operator.dev], apiVersions: ["*"], resources: [vdiuserlocks], operations: [CREATE, UPDATE]}
  variables:
    - name: lockedBy
      expression: object.metadata.?annotations[?'vdi-operator.dev/locked-by'].orValue('')
  validations:
    - expression: >-
        oldObject != null || !{{ include "vdi.sameUser" (list "object.spec.user" "request.userInfo.username") | indent 8 | trim }}
      reason: Forbidden
      message: You cannot lock yourself, because you could not delete the lock again. Ask a colleague.
    # The audit log quotes this annotation. A gateway, of any release, has "manage" and names the person it acts for.
    - expression: >-
        variables.lockedBy in ['', request.userInfo.username]
        || authorizer.group('vdi-operator.dev').resource('vdiuserlocks').check('manage').allowed()
        || (oldObject != null
        && variables.lockedBy == oldObject.metadata.?annotations[?'vdi-operator.dev/locked-by'].orValue(''))
      reason: Forbidden
      message: The annotation vdi-operator.dev/locked-by may name only you. Set it to your user name, or remove it.
    # The operator may patch locks in order to label them. An owner would let the garbage collector delete one.
    - expression: >-
        request.userInfo.username != '{{ include "vdi.operatorUser" . }}' || (oldObject != null
        && object.spec == oldObject.spec
        && object.metadata.?ownerReferences.orValue([]) == oldObject.metadata.?ownerReferences.orValue([]))
      reason: Forbidden
      message: The operator may not change a lock's spec or its owners.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ printf "%s-locking" (include "vdi.name" .) | quote }}
  labels: {{- include "vdi.labels" . | nindent 4 }}
spec:
  policyName: {{ printf "%s-locking" (include "vdi.name" .) | quote }}
  validationActions: [Deny]
{{- end }}
