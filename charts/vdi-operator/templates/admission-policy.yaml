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
    # The garbage collector and the namespace controller delete sessions and edit their finalizers. Their user
    # names vary between clusters, so they are recognized by a permission that would let them destroy the
    # session anyway.
    - name: mayDeleteNamespace
      expression: >-
        authorizer.group('').resource('namespaces').namespace(request.namespace)
        .name(request.namespace).check('delete').allowed()
    - name: before
      expression: "oldObject != null && has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}"
    - name: after
      expression: "object != null && has(object.metadata.annotations) ? object.metadata.annotations : {}"
    # The vdi-operator.dev annotations that this request adds or changes.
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
      expression: >-
        ['vdi-operator.dev/wake', 'vdi-operator.dev/restart', 'vdi-operator.dev/reset-settings']
        .exists(key, key in variables.written)
    # Moving the expiry of an expired session starts its desktop.
    - name: isRenewal
      expression: >-
        oldObject.?status.?phase.orValue('') == 'Expired'
        && (has(object.spec.expiresAt) != has(oldObject.spec.expiresAt)
        || (has(object.spec.expiresAt) && object.spec.expiresAt != oldObject.spec.expiresAt))
    # A new time zone changes when a schedule fires, so it counts as a new schedule.
    - name: isNewSchedule
      expression: >-
        has(object.spec.schedule) && (!has(oldObject.spec.schedule) || object.spec.schedule != oldObject.spec.schedule
        || object.spec.?timeZone.orValue('') != oldObject.spec.?timeZone.orValue(''))
    - name: isStart
      expression: >-
        request.operation == 'CREATE' || (request.operation == 'UPDATE' && (variables.isWakeOrRestart
        || variables.isNewSchedule || object.spec.template != oldObject.spec.template
        || (object.spec.state == 'Running' && (oldObject.spec.state != 'Running' || variables.isRenewal))))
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
    # The label decides who gets a class's hand-outs, and whose work is collected.
    - expression: >-
        request.operation == 'DELETE'
        || object.metadata.?labels[?'vdi-operator.dev/roster']
        == (oldObject == null ? optional.none() : oldObject.metadata.?labels[?'vdi-operator.dev/roster'])
        || variables.mayManage
      reason: Forbidden
      message: >-
        Setting, changing or removing the label vdi-operator.dev/roster needs the verb "manage" on vdisessions in
        this namespace.
    # The gateway trusts the identity that a ticket states, so this rule has no exemption, even for
    # administrators.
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
