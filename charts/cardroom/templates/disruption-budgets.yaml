{{- if .Values.podDisruptionBudget.enabled }}
{{- range include "cardroom.components" . | splitList " " }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "cardroom.metadata" (list $ .) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "cardroom.selector" (list $ .) | nindent 6 }}
{{- end }}
{{- end }}
