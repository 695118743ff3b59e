{{- /* `helm upgrade --reuse-values` brings no defaults for keys that the installed chart lacked. */}}
{{- $settings := .Values.recordPolicy | default dict }}
{{- /* The API server takes quadratic time to go through a map: a second for 10,000 keys. */}}
{{- $maxAnnotations := 1000 }}
{{- if and (dig "enabled" true $settings) (include "cardroom.policyVersion" .) }}
# Keeps tenants from writing a pod's allocation. Pods without a node count too: Volcano's plugin hands a
# starting container the cards of any pod in the cluster whose annotations name its node.
{{ include "cardroom.policy" (list . "records") }}
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      # An update of the status can change annotations, and a Binding's are copied to its pod.
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods, pods/binding, bindings]}
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods, pods/status]}
  variables:
    - name: keys
      expression: >-
        ['hami.io/vgpu-mig-allocations', 'predicate-time',
        'hami.io/vgpu-node', 'hami.io/vgpu-time', 'hami.io/bind-phase', 'hami.io/bind-time',
        'volcano.sh/vgpu-ids-new', 'volcano.sh/devices-to-allocate',
        'volcano.sh/vgpu-node', 'volcano.sh/vgpu-time', 'volcano.sh/bind-phase', 'volcano.sh/bind-time',
        'volcano.sh/gpu-index', 'volcano.sh/gpu-assigned', 'volcano.sh/predicate-time',
        'scheduling.koordinator.sh/device-allocated']
    {{- range $when, $object := dict "new" "object" "old" "oldObject" }}
    {{- range list "Annotations" "Labels" }}
    - name: {{ $when }}{{ . }}
      expression: "{{ $object }} != null && has({{ $object }}.metadata.{{ lower . }}) ? {{ $object }}.metadata.{{ lower . }} : {}"
    {{- end }}
    # HAMi's records of any vendor. An Ascend chip has one more, which is known by its name or by the record beside it.
    - name: {{ $when }}Records
      expression: >-
        size(variables.{{ $when }}Annotations) > {{ $maxAnnotations }} ? [] :
        variables.{{ $when }}Annotations.filter(k, k.startsWith('hami.io/') ?
        k.endsWith('-devices-allocated') || k.endsWith('-devices-to-allocate') :
        k.startsWith('huawei.com/') && (k.startsWith('huawei.com/Ascend') ||
        ('hami.io/' + k.substring(size('huawei.com/')) + '-devices-allocated') in variables.{{ $when }}Annotations))
    - name: {{ $when }}Conditions
      expression: >-
        request.operation == 'UPDATE' && has(dyn({{ $object }}).status.conditions) ?
        dyn({{ $object }}).status.conditions.filter(c, c.type.startsWith('cardroom.io/'))
        .map(c, [c.type, c.status, has(c.message) ? c.message : '']) : []
    {{- end }}
    # HAMi's monitor finds its node's pods by the label.
    - name: changed
      expression: >-
        (variables.keys + variables.newRecords + variables.oldRecords).filter(k, k in variables.newAnnotations ?
        !(k in variables.oldAnnotations && variables.oldAnnotations[k] == variables.newAnnotations[k]) :
        k in variables.oldAnnotations).map(k, 'metadata.annotations[' + k + ']') +
        ['hami.io/vgpu-node'].filter(k, k in variables.newLabels ?
        !(k in variables.oldLabels && variables.oldLabels[k] == variables.newLabels[k]) :
        k in variables.oldLabels).map(k, 'metadata.labels[' + k + ']') +
        (variables.newConditions.filter(c, !(c in variables.oldConditions)) +
        variables.oldConditions.filter(c, !(c in variables.newConditions))).map(c, 'status.conditions[' + c[0] + ']')
    # By rights, since the accounts' names differ between installs. Each device plugin may write to nodes, and each
    # scheduler may bind. A right to pods would not do: the controllers that copy a tenant's template have it,
    # and that of DaemonSets may even bind.
    - name: allocates
      expression: >-
        request.userInfo.username in {{ $settings.writers | default list | toJson }} ||
        authorizer.group('').resource('nodes').check('patch').allowed() ||
        ((request.operation != 'CREATE' || request.kind.kind == 'Binding') &&
        authorizer.group('').resource('pods').subresource('binding').check('create').allowed())
    # Apart, because one expression may ask the authorizer only twice.
    - name: reportsDevices
      expression: >-
        authorizer.group('').resource('nodes').subresource('status').check('patch').allowed() ||
        authorizer.group('').resource('nodes').check('update').allowed()
  validations:
    - expression: size(variables.changed) == 0 || variables.allocates || variables.reportsDevices
      reason: Forbidden
      messageExpression: >-
        variables.changed[0] + ': records what the pod was allocated, so only a scheduler or a device plugin may write it; ' +
        (request.operation == 'CREATE' ? 'leave it out' : 'leave it as it is')
    - expression: >-
        (size(variables.newAnnotations) <= {{ $maxAnnotations }} && size(variables.oldAnnotations) <= {{ $maxAnnotations }}) ||
        variables.newAnnotations == variables.oldAnnotations || variables.allocates || variables.reportsDevices
      reason: Forbidden
      message: "metadata.annotations: more than {{ $maxAnnotations }} are too many to check for allocation records"
{{- end }}
