{{- /*
Enforces locks and holds on kubectl. The first policy does that from the operator's list of all locks, in one
evaluation for each write, and from the moment at which an API server starts. controller/lock_list.py describes
the list.

The other two read the locks themselves, so that a new lock or hold does not depend on the operator. They are
evaluated once for each lock that they select, and no matchCondition can prevent that. They ignore failures,
because an API server takes up to 30 s to find a paramKind's CRD. With Fail, every write that they match would be
refused in that time, or for as long as the CRD is missing. Their expressions read only names, so no request can
make them fail.
*/ -}}
{{- if .Values.admissionPolicy.enabled }}
{{- $user := "request.userInfo.username" }}
{{- $name := printf "%s-lock-list" (include "vdi.name" .) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name | quote }}
  labels: {{- include "vdi.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  paramKind: {apiVersion: v1, kind: Secret}
  matchConstraints:
    resourceRules: {{- include "vdi.lockedWrites" . | nindent 6 }}
  matchConditions:
    # The operator reads the locks live before it deletes. Its own list may still show a hold that was just lifted.
    - name: may-be-refused
      expression: >-
        request.operation == 'DELETE' ? {{ $user }} != '{{ include "vdi.operatorUser" . }}'
        : !{{ include "vdi.isController" . | indent 8 | trim }}
  variables:
    - name: locked
      expression: params.metadata.?annotations[?'vdi-operator.dev/locked'].orValue('')
    - name: held
      expression: params.metadata.?annotations[?'vdi-operator.dev/held'].orValue('')
    - name: isLocked
      expression: >-
        !{{ include "vdi.isController" . | indent 8 | trim }}
        && {{ include "vdi.isListed" (list "variables.locked" $user) | indent 8 | trim }}
    {{- include "vdi.holdVariables" . | nindent 4 }}
  validations:
    - expression: "!variables.isLocked"
      reason: Forbidden
      message: You are locked out of your desktops.
      # A message expression is evaluated even if nothing is refused, so it searches only for a listed user.
      messageExpression: >-
        'You are locked out of your desktops. ' + (variables.isLocked ? variables.locked
        .find('\n' + {{ include "vdi.userPattern" $user }} + r'\n(?:[^\t].*\n)*\t.*').split('\t')[1] : '')
    - expression: >-
        !(variables.destroys && {{ include "vdi.isListed" (list "variables.held" "variables.owner") | indent 8 | trim }})
      {{- include "vdi.holdRefusal" . | nindent 6 }}
{{- $list := dict "namespace" .Release.Namespace "selector" (dict "matchLabels" (dict "vdi-operator.dev/lock-list" "true")) }}
{{- include "vdi.lockBindings" (dict "root" . "name" $name "paramRef" $list "resources" (list "*/*")) }}
---
{{- $name = printf "%s-locks" (include "vdi.name" .) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name | quote }}
  labels: {{- include "vdi.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: vdi-operator.dev/v1alpha1, kind: VDIUserLock}
  matchConstraints:
    resourceRules: {{- include "vdi.lockedWrites" . | nindent 6 }}
  matchConditions:
    - name: by-the-locked-user
      expression: >-
        {{ include "vdi.sameUser" (list "params.spec.user" $user) | indent 8 | trim }}
  validations:
    - expression: >-
        {{ include "vdi.isController" . | indent 8 | trim }}
      reason: Forbidden
      message: You are locked out of your desktops.
      messageExpression: >-
        'You are locked out of your desktops. ' + params.spec.?message.orValue('Ask an administrator.').replace('\n', ' ')
{{- /* It selects only the locks that the operator has not listed yet, which normally are none. */}}
{{- $unlisted := dict "key" (printf "%s.vdi-operator.dev/listed" .Release.Namespace) "operator" "DoesNotExist" }}
{{- $locks := dict "selector" (dict "matchExpressions" (list $unlisted)) }}
{{- include "vdi.lockBindings" (dict "root" . "name" $name "paramRef" $locks "resources" (list "*/*")) }}
---
{{- $name = printf "%s-holds" (include "vdi.name" .) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name | quote }}
  labels: {{- include "vdi.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: vdi-operator.dev/v1alpha1, kind: VDIUserLock}
  # It selects every lock, because a listed one may have gained a hold since. So it matches only what destroys data.
  matchConstraints:
    resourceRules:
      - {apiGroups: [vdi-operator.dev], apiVersions: ["*"], resources: ["*"], operations: [DELETE]}
      - {apiGroups: [vdi-operator.dev], apiVersions: ["*"], resources: [vdihomebackups], operations: [UPDATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [persistentvolumeclaims], operations: [DELETE]}
  matchConditions:
    - name: holds-the-owner
      expression: >-
        params.spec.hold && {{ include "vdi.sameUser" (list "params.spec.user" (include "vdi.owner" .)) | indent 8 | trim }}
  variables: {{- include "vdi.holdVariables" . | nindent 4 }}
  validations:
    - expression: "!variables.destroys"
      {{- include "vdi.holdRefusal" . | nindent 6 }}
{{- $kinds := list "vdisessions" "vdihomebackups" }}
{{- include "vdi.lockBindings" (dict "root" . "name" $name "paramRef" (dict "selector" dict) "resources" $kinds) }}
{{- end }}
