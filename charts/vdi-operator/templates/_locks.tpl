{{- /*
A CEL expression for a pattern that matches a user name in any letter case. Takes the name's expression.
lowerAscii would miss "É", so the name is quoted into a pattern. The \E that would end the quoting early does
occur, as in CORP\Eve.
*/ -}}
{{- define "vdi.userPattern" -}}
r'(?i:\Q' + {{ . }}.replace(r'\E', r'\E\\E\Q') + r'\E)'
{{- end -}}

{{- /*
A CEL expression that is true if two user names differ at most in letter case. Takes a list of two expressions.
A pattern is compiled at each evaluation, so the cheaper tests come first.
*/ -}}
{{- define "vdi.sameUser" -}}
{{- $one := index . 0 }}{{ $other := index . 1 -}}
(size({{ $one }}) == size({{ $other }}) && ({{ $one }}.lowerAscii() == {{ $other }}.lowerAscii()
|| (({{ $one }} + {{ $other }}).matches('[^[:ascii:]]')
&& {{ $other }}.matches('^' + {{ include "vdi.userPattern" $one }} + '$'))))
{{- end -}}

{{- /*
A CEL expression that is true if a user is on the operator's list. Takes a list of two expressions: the list and
the name. No lock has a name of over 254 characters, and searching for one could exceed CEL's cost limit.
*/ -}}
{{- define "vdi.isListed" -}}
{{- $list := index . 0 }}{{ $user := index . 1 -}}
(size({{ $user }}) <= 254 && ({{ $user }}.matches('[^[:ascii:]]')
? {{ $list }}.matches('\n' + {{ include "vdi.userPattern" $user }} + '\n')
: {{ $list }}.contains('\n' + {{ $user }}.lowerAscii() + '\n')))
{{- end -}}

{{- define "vdi.operatorUser" -}}
system:serviceaccount:{{ .Release.Namespace }}:{{ include "vdi.name" . }}
{{- end -}}

{{- /* A lock that names one of these by mistake must not stop the product or the garbage collector. */ -}}
{{- define "vdi.isController" -}}
(request.userInfo.username.startsWith('system:serviceaccount:kube-system:') || request.userInfo.username in
['system:kube-controller-manager', '{{ include "vdi.operatorUser" . }}',
'system:serviceaccount:{{ .Release.Namespace }}:{{ include "vdi.gatewayName" . }}'])
{{- end -}}

{{- /* What a locked person may not write. "*" leaves out subresources, and so the operator's status writes. */ -}}
{{- define "vdi.lockedWrites" -}}
- {apiGroups: [vdi-operator.dev], apiVersions: ["*"], resources: ["*", vdipools/scale], operations: [CREATE, UPDATE, DELETE]}
- {apiGroups: [""], apiVersions: [v1], resources: [persistentvolumeclaims], operations: [UPDATE, DELETE]}
{{- end -}}

{{- /* Whose session, backups or home a request is about. A PVC has no spec.user, and says so in an annotation. */ -}}
{{- define "vdi.owner" -}}
oldObject.?spec.?user.or(oldObject.?metadata.?annotations[?'vdi-operator.dev/user']).orValue('')
{{- end -}}

{{- /*
The variables of a policy that enforces holds. Refusing the namespace controller would leave a deleted namespace
Terminating for as long as the hold lasts, so "destroys" is false there.
*/ -}}
{{- define "vdi.holdVariables" -}}
- name: destroys
  expression: >-
    request.resource.resource in ['vdisessions', 'vdihomebackups', 'persistentvolumeclaims']
    && (request.operation == 'DELETE' || (request.resource.resource == 'vdihomebackups'
    && request.operation == 'UPDATE' && has(object.spec.eraseRequestedAt) && object.spec != oldObject.spec))
    && !has(namespaceObject.metadata.deletionTimestamp)
- name: owner
  expression: {{ include "vdi.owner" . | quote }}
{{- end -}}

{{- define "vdi.holdRefusal" -}}
reason: Forbidden
message: A VDIUserLock holds the data of its user, so it cannot be deleted.
messageExpression: >-
  'A VDIUserLock holds the data of ' + variables.owner + ', so it cannot be deleted until the hold is lifted.'
{{- end -}}

{{- /*
The bindings of a policy about locks. Takes a map of root, name, paramRef and resources, which are those of our
own group. There are two, because a binding has one objectSelector, and only the PVCs are selected by label.
*/ -}}
{{- define "vdi.lockBindings" -}}
{{- $any := dict "apiVersions" (list "*") "operations" (list "*") }}
{{- $ours := dict "resourceRules" (list (merge (dict "apiGroups" (list "vdi-operator.dev") "resources" .resources) $any)) }}
{{- $homes := dict
  "resourceRules" (list (merge (dict "apiGroups" (list "") "resources" (list "*")) $any))
  "objectSelector" (dict "matchLabels" (dict "app.kubernetes.io/managed-by" "vdi-operator")) }}
{{- range $binding, $matched := dict .name $ours (printf "%s-homes" .name) $homes }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $binding | quote }}
  labels: {{- include "vdi.labels" $.root | nindent 4 }}
spec:
  policyName: {{ $.name | quote }}
  validationActions: [Deny]
  paramRef: {{- toYaml (merge (dict "parameterNotFoundAction" "Allow") $.paramRef) | nindent 4 }}
  matchResources: {{- toYaml $matched | nindent 4 }}
{{- end }}
{{- end -}}
