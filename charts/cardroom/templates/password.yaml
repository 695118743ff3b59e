{{- if ne .Values.host "kube-scheduler" }}
{{- $self := list . "shim" -}}
{{- if not .Values.shim.existingSecret }}
{{- $installed := (lookup "v1" "Secret" .Release.Namespace (include "cardroom.nameOf" $self)).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "cardroom.metadata" $self | nindent 2 }}
data:
  password: {{ $installed.password | default (randAlphaNum 40 | b64enc) }}
{{- end }}
{{- if include "cardroom.policyVersion" . }}
{{- $url := printf "r':[^:@*]{16,}@%s'" (include "cardroom.dnsNameOf" $self | regexQuoteMeta) }}
---
# When an overloaded shim refuses a call, both schedulers quote the whole URL where the pod's owner can read it.
# This refuses those writes.
{{ include "cardroom.policy" (list . "password") }}
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/status]}
      - {apiGroups: ["", events.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [events]}
      - apiGroups: [scheduling.volcano.sh]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [podgroups, podgroups/status]
  variables:
    - {name: body, expression: dyn(object)}
    - name: holders
      expression: >-
        has(variables.body.status) && has(variables.body.status.conditions) ?
        variables.body.status.conditions : [variables.body]
  validations:
    - expression: >-
        !variables.holders.exists(h, (has(h.message) && h.message.matches({{ $url }})) ||
        (has(h.note) && h.note.matches({{ $url }})))
      reason: Forbidden
      message: the text quotes the URL of Cardroom's shim, which holds its password
{{- end }}
{{- end }}
