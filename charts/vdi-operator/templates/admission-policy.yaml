{{- if .Values.admissionPolicy.enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "vdi.name" . | quote }}
  labels: {{- include "vdi.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [vdi-operator.dev]
        apiVersions: ["*"]
        resources: [vdisessions]
        operations: [CREATE, UPDATE, DELETE]
  variables:
    - name: session
      expression: "request.operation == 'CREATE' ? object : oldObject"
    - name: isOwner
      expression: variables.session.spec.user == request.userInfo.username
    - name: mayManage
      expression: >-
        authorizer.group('vdi-operator.dev').resource('vdisessions').namespace(request.namespace)
        .name(variables.session.metadata.name).check('manage').allowed()
    # The garbage collector and the namespace controller delete sessions and edit their finalizers. Their names vary
    # between clusters, so they are known by a right with which they could destroy the session anyway.
    - name: mayDeleteNamespace
      expression: >-
        authorizer.group('').resource('namespaces').namespace(request.namespace)
        .name(request.namespace).check('delete').allowed()
    - name: before
      expression: "oldObject != null && has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}"
    - name: after
      expression: "object != null && has(object.metadata.annotations) ? object.metadata.annotations : {}"
    # Those of our annotations that this write adds or changes.
    - name: written
      expression: >-
        variables.after.filter(key, key.startsWith('vdi-operator.dev/')
        && !(key in variables.before && variables.before[key] == variables.after[key]))
    - name: isCleanUp
      expression: >-
        request.operation == 'DELETE' || (request.operation == 'UPDATE' && object.spec == oldObject.spec
        && size(variables.written) == 0
        && variables.before.all(key, !key.startsWith('vdi-operator.dev/') || key in variables.after))
    - name: isWakeOrRestart
      expression: "'vdi-operator.dev/wake' in variables.written || 'vdi-operator.dev/restart' in variables.written"
    # The operator cannot tell two quick edits from a suspend and a resume, so they start a desktop that had stopped.
    # One edit can revive an expired session.
    - name: isEditWhileStopped
      expression: >-
        has(oldObject.status) && object.spec != oldObject.spec
        && (has(oldObject.status.stoppedBy) || (has(oldObject.status.phase) && oldObject.status.phase == 'Expired'))
    # The time zone moves a schedule too.
    - name: isNewSchedule
      expression: >-
        has(object.spec.schedule) && (!has(oldObject.spec.schedule) || object.spec.schedule != oldObject.spec.schedule
        || object.spec.?timeZone.orValue('') != oldObject.spec.?timeZone.orValue(''))
    - name: isStart
      expression: >-
        request.operation == 'CREATE' || (request.operation == 'UPDATE' && (variables.isWakeOrRestart
        || variables.isNewSchedule || object.spec.template != oldObject.spec.template
        || (object.spec.state == 'Running' && (oldObject.spec.state != 'Running' || variables.isEditWhileStopped))))
  validations:
    - expression: variables.isOwner || variables.mayManage || (variables.isCleanUp && variables.mayDeleteNamespace)
      reason: Forbidden
      message: spec.user is not your user name, and you lack the verb "manage" on vdisessions in this namespace.
      messageExpression: >-
        'spec.user is "' + variables.session.spec.user + '" and you are "' + request.userInfo.username
        + '". Creating, changing or deleting a session for someone else needs the verb "manage" on vdisessions'
        + ' in namespace "' + request.namespace + '".'
    - expression: >-
        !variables.isStart || authorizer.group('vdi-operator.dev').resource('vditemplates')
        .namespace(request.namespace).name(object.spec.template).check('use').allowed()
      reason: Forbidden
      message: You lack the verb "use" on the template in spec.template.
      messageExpression: >-
        'You may not start a desktop from template "' + object.spec.template + '". Pick another, or ask for the'
        + ' verb "use" on that vditemplate in namespace "' + request.namespace + '".'
    # The gateway takes a ticket's word for who its holder is, so nobody is exempt.
    - expression: >-
        !('vdi-operator.dev/ticket' in variables.written)
        || variables.after['vdi-operator.dev/ticket'].split('\n').all(line,
        (!line.startsWith('user=') || line == 'user=' + request.userInfo.username)
        && (!line.startsWith('group=') || line.substring(6) in request.userInfo.groups))
      reason: Forbidden
      message: >-
        The annotation vdi-operator.dev/ticket may name only your own user and groups. Remove it, and open the
        desktop with "kubectl vdi connect".
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "vdi.name" . | quote }}
  labels: {{- include "vdi.labels" . | nindent 4 }}
spec:
  policyName: {{ include "vdi.name" . | quote }}
  validationActions: [Deny]
{{- end }}
