{{- $class := .Values.pods.priorityClassName | default "" }}
{{- if and (hasPrefix "system-" $class) (ne .Release.Namespace "kube-system") }}
# GKE admits a pod of a system class outside kube-system only where a quota names the class. This one limits nothing.
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "cardroom.metadata" (list . "critical") | nindent 2 }}
spec:
  hard: {pods: 1G}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ quote $class }}]}
{{- end }}
