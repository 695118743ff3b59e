{{- if and (include "cardroom.dra" .) (dig "guard" "enabled" true .Values.dra) }}
{{- $server := printf "system:serviceaccount:%s:%s" .Release.Namespace (include "cardroom.nameOf" (list . "server")) }}
# Lets only Cardroom allocate the devices of nodes. Another scheduler sees no holds, so it would take the device that
# a victim has freed, and two schedulers can choose one free device at once, which the API server does not notice.
{{ include "cardroom.policy" (list . "claims") }}
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [resource.k8s.io], apiVersions: [v1], operations: [UPDATE], resources: [resourceclaims/status]}
    {{- with .Values.dra.exemptNamespaces }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: {{ toJson . }}}
    {{- end }}
  matchConditions:
    - name: not-by-cardroom
      expression: request.userInfo.username != '{{ $server }}'
    # An allocation can be cleared, but not edited, so no other write takes a device.
    - name: allocates
      expression: object.?status.?allocation.hasValue() && !oldObject.?status.?allocation.hasValue()
  variables:
    - name: results
      expression: object.status.allocation.?devices.?results.orValue([])
    - name: taken
      expression: >-
        variables.results.filter(r, !r.?adminAccess.orValue(false) &&
        !(r.driver in {{ dig "guard" "exemptDrivers" list .Values.dra | toJson }}))
    # A result does not say where its device is, but a device of one node ties the allocation to that node's name.
    - name: local
      expression: >-
        object.status.allocation.?nodeSelector.?nodeSelectorTerms.orValue([]).exists(t,
        t.?matchFields.orValue([]).exists(f, f.key == 'metadata.name' && f.operator == 'In'))
    # Cardroom refuses these.
    - name: conditional
      expression: variables.results.exists(r, size(r.?bindingConditions.orValue([])) > 0)
  validations:
    - expression: size(variables.taken) == 0 || !variables.local || variables.conditional
      reason: Forbidden
      messageExpression: >-
        'only Cardroom allocates the devices of ' + variables.taken[0].driver +
        '; create the pod again with schedulerName: {{ include "cardroom.schedulerName" . }}, or have an administrator ' +
        'exempt its namespace or the driver'
{{- end }}
