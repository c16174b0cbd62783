{{- /*
A CEL expression that is true if two user names differ at most in letter case. Takes a list of two expressions.
lowerAscii would miss "É", so the first name is quoted into a pattern. The \E that would end the quoting early
does occur, as in CORP\Eve. Comparing the sizes first saves compiling most patterns.
*/ -}}
{{- define "vdi.sameUser" -}}
{{- $one := index . 0 }}{{ $other := index . 1 -}}
(size({{ $one }}) == size({{ $other }}) && {{ $other }}.matches(r'(?i)^\Q' + {{ $one }}.replace(r'\E', r'\E\\E\Q') + r'\E$'))
{{- end -}}

{{- if .Values.admissionPolicy.enabled }}
{{- $name := printf "%s-locks" (include "vdi.name" .) }}
{{- $account := printf "system:serviceaccount:%s" .Release.Namespace }}
{{- $gateway := printf "%s:%s" $account (include "vdi.gatewayName" .) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name | quote }}
  labels: {{- include "vdi.labels" . | nindent 4 }}
spec:
  # The API server takes up to 30 s to find a paramKind's CRD. With Fail, nobody could write a session in that
  # time, or at all while the CRD is missing. The expressions read only names, so no request can make them fail.
  failurePolicy: Ignore
  paramKind: {apiVersion: vdi-operator.dev/v1alpha1, kind: VDIUserLock}
  # The policy is evaluated once for each lock. "*" leaves out subresources, and so the operator's status writes.
  matchConstraints:
    resourceRules:
      - apiGroups: [vdi-operator.dev]
        apiVersions: ["*"]
        resources: ["*", vdipools/scale]
        operations: [CREATE, UPDATE, DELETE]
      - {apiGroups: [""], apiVersions: [v1], resources: [persistentvolumeclaims], operations: [UPDATE, DELETE]}
  matchConditions:
    - name: may-concern-this-lock
      expression: >-
        (params.spec.hold && (request.operation == 'DELETE' || request.resource.resource == 'vdihomebackups'))
        || {{ include "vdi.sameUser" (list "params.spec.user" "request.userInfo.username") }}
  variables:
    # A lock that names one of these by mistake must not stop the product or the garbage collector.
    - name: isController
      expression: >-
        request.userInfo.username.startsWith('system:serviceaccount:kube-system:') || request.userInfo.username in
        ['system:kube-controller-manager', '{{ $account }}:{{ include "vdi.name" . }}', '{{ $gateway }}']
    - name: deletes
      expression: >-
        request.operation == 'DELETE' || (request.resource.resource == 'vdihomebackups'
        && request.operation == 'UPDATE' && has(object.spec.eraseRequestedAt) && object.spec != oldObject.spec)
    - name: owner
      expression: >-
        request.resource.resource in ['vdisessions', 'vdihomebackups'] ? oldObject.?spec.?user.orValue('')
        : request.resource.resource == 'persistentvolumeclaims'
        ? oldObject.metadata.?annotations[?'vdi-operator.dev/user'].orValue('') : ''
  validations:
    - expression: >-
        variables.isController || !{{ include "vdi.sameUser" (list "params.spec.user" "request.userInfo.username") }}
      reason: Forbidden
      message: You are locked out of your desktops.
      messageExpression: >-
        'You are locked out of your desktops. ' + params.spec.?message.orValue('Ask an administrator.').replace('\n', ' ')
    # Refusing the namespace controller would leave a deleted namespace Terminating for as long as the hold lasts.
    - expression: >-
        !(params.spec.hold && variables.deletes
        && {{ include "vdi.sameUser" (list "params.spec.user" "variables.owner") }})
        || has(namespaceObject.metadata.deletionTimestamp)
      reason: Forbidden
      message: A VDIUserLock holds this user's data, so it cannot be deleted.
      messageExpression: >-
        'VDIUserLock "' + params.metadata.name + '" holds the data of ' + params.spec.user
        + ', so it cannot be deleted until the hold is lifted.'
{{- /* A binding has one objectSelector, and only the PVCs are selected by label. */}}
{{- $sessions := dict "resourceRules" (list (dict "apiGroups" (list "vdi-operator.dev") "apiVersions" (list "*") "resources" (list "*/*") "operations" (list "*"))) }}
{{- $homes := dict
  "resourceRules" (list (dict "apiGroups" (list "") "apiVersions" (list "*") "resources" (list "*") "operations" (list "*")))
  "objectSelector" (dict "matchLabels" (dict "app.kubernetes.io/managed-by" "vdi-operator")) }}
{{- range $binding, $matched := dict $name $sessions (printf "%s-homes" $name) $homes }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $binding | quote }}
  labels: {{- include "vdi.labels" $ | nindent 4 }}
spec:
  policyName: {{ $name | quote }}
  validationActions: [Deny]
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  matchResources: {{- toYaml $matched | nindent 4 }}
{{- end }}
---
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
        oldObject != null || !{{ include "vdi.sameUser" (list "object.spec.user" "request.userInfo.username") }}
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
