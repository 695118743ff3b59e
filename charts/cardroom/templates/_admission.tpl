{{/* What a webhook has besides its conditions. Takes (list $ NAME FAILURE_POLICY FURTHER_NAMESPACE_RULES). */}}
{{- define "cardroom.webhook" -}}
{{- $ := first . -}}
{{- $settings := $.Values.webhook -}}
{{- $namespaces := index . 3 -}}
{{- with $settings.ignoredNamespaces -}}
{{- $namespaces = append $namespaces (dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" .) -}}
{{- end -}}
name: {{ index . 1 }}
admissionReviewVersions: [v1]
sideEffects: None
failurePolicy: {{ index . 2 }}
timeoutSeconds: {{ $settings.timeoutSeconds }}
# A later webhook may add a container.
reinvocationPolicy: IfNeeded
clientConfig:
  service: {namespace: {{ $.Release.Namespace | quote }}, name: {{ include "cardroom.nameOf" (list $ "webhook") }}, path: /admission}
  {{- if eq $.Values.certificates.source "chart" }}
  caBundle: {{ (include "cardroom.authority" $ | fromYaml).certificate }}
  {{- end }}
rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
namespaceSelector:
  {{- include "cardroom.webhookSelector" (concat $namespaces ($settings.namespaceExpressions | default list)) | nindent 2 }}
objectSelector:
  {{- include "cardroom.webhookSelector" ($settings.podExpressions | default list) | nindent 2 }}
{{- end }}

{{/* Takes further expressions. With HAMi's label too, so that what was exempt under HAMi stays so. */}}
{{- define "cardroom.webhookSelector" -}}
matchExpressions:
  - {key: cardroom.io/webhook, operator: NotIn, values: [ignore]}
  - {key: hami.io/webhook, operator: NotIn, values: [ignore]}
  {{- range . }}
  - {{ toJson . }}
  {{- end }}
{{- end }}

{{/* True in CEL for a pod with a resource whose `name` passes a test. An extended resource always has a limit. */}}
{{- define "cardroom.asksFor" -}}
(object.spec.containers + (has(object.spec.initContainers) ? object.spec.initContainers : []))
.exists(c, has(c.resources) && has(c.resources.limits) &&
c.resources.limits.exists(name, {{ . }}))
{{- end }}

{{/* True in CEL for a pod that asks for something that the host leaves to Cardroom. */}}
{{- define "cardroom.asksForGpu" -}}
{{- $vendors := include "cardroom.servedVendorResources" . | fromJsonArray -}}
{{- $test := include "cardroom.countedPatterns" . | fromJsonArray | concat $vendors | uniq | include "cardroom.celOf" -}}
{{- with (.Values.devices).exclude -}}
  {{- $test = printf "(%s && !%s)" $test (include "cardroom.celOf" .) -}}
{{- end -}}
{{ include "cardroom.asksFor" (printf "name in %s || %s" (include "cardroom.cardResources" .) $test) }}
{{- if include "cardroom.dra" . }} ||
({{ include "cardroom.claimsDevices" . }} &&
!(request.namespace in {{ .Values.dra.exemptNamespaces | default list | toJson }}))
{{- end }}
{{- end }}

{{/* Also true for the devices that are left to other schedulers, whose pods the server would route if it saw them. */}}
{{- define "cardroom.asksForAnyDevice" -}}
{{- $patterns := list -}}
{{- range list "cardroom.cardResources" "cardroom.countedPatterns" "cardroom.vendorResources" -}}
  {{- $patterns = concat $patterns (include . $ | fromJsonArray) -}}
{{- end -}}
{{ uniq $patterns | include "cardroom.celOf" | include "cardroom.asksFor" }}
{{- end }}

{{/* The apiVersion in which the cluster serves ValidatingAdmissionPolicy. Empty if it does not. */}}
{{- define "cardroom.policyVersion" -}}
{{- if semverCompare ">=1.30.0" (include "cardroom.kubeVersion" .) -}}
admissionregistration.k8s.io/v1
{{- else if .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1beta1/ValidatingAdmissionPolicy" -}}
admissionregistration.k8s.io/v1beta1
{{- end -}}
{{- end }}

{{/* A binding for the whole cluster, and then its policy down to `spec:`. Takes (list $ COMPONENT). */}}
{{- define "cardroom.policy" -}}
{{- $name := include "cardroom.nameOf" . -}}
{{- $version := include "cardroom.policyVersion" (first .) -}}
apiVersion: {{ $version }}
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "cardroom.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
---
apiVersion: {{ $version }}
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "cardroom.labels" . | nindent 4 }}
spec:
{{- end }}
