{{/*
Dynamic Resource Allocation. Any of its values may be absent, since `helm upgrade --reuse-values` brings no defaults
for new keys.
*/}}

{{/* Not empty if Cardroom serves resource claims. Fails for values that contradict that. */}}
{{- define "cardroom.dra" -}}
{{- $enabled := (.Values.dra).enabled | default false -}}
{{- if ne $enabled (dig "dra" $enabled .Values.config.kubernetes) -}}
  {{- fail "config.kubernetes.dra differs from dra.enabled, which also sets the scheduler's profile and the server's rights. Set only dra.enabled" -}}
{{- end -}}
{{- if $enabled -}}
  {{- $version := include "cardroom.kubeVersion" . -}}
  {{- if eq .Values.host "volcano" -}}
    {{- fail "dra.enabled: Cardroom does not serve resource claims under Volcano. It needs the host kube-scheduler or koord-scheduler" -}}
  {{- else if semverCompare "<1.34.0" $version -}}
    {{- fail (printf "dra.enabled needs resource.k8s.io/v1, which came with Kubernetes 1.34, and the cluster has %s. With `helm template`, give --kube-version" $version) -}}
  {{- else if and (eq .Values.host "kube-scheduler") (semverCompare "<1.34.0" (include "cardroom.schedulerVersion" .)) -}}
    {{- fail "dra.enabled needs kube-scheduler 1.34 or later, and kubeScheduler.image.tag names an older one" -}}
  {{- end -}}
  true
{{- end -}}
{{- end }}

{{/* That of the chart's kube-scheduler. A tag that does not begin with a version is taken to have the cluster's. */}}
{{- define "cardroom.schedulerVersion" -}}
{{ regexFind "^v?1\\.[0-9]+\\.[0-9]+" .Values.kubeScheduler.image.tag | default (include "cardroom.kubeVersion" .) }}
{{- end }}

{{/*
The flags that set the feature gates of the chart's kube-scheduler, as a JSON list.

Once a DeviceClass stands for nvidia.com/gpu, the plugin DynamicResources refuses every pod that also asks for a
resource which no node advertises, such as nvidia.com/gpumem, even if the scheduler is to ignore that. While Cardroom
does not serve claims, the plugin must stay, with all its extension points, so the gate DRAExtendedResource goes off.
That gate is locked on from 1.37. Up to 1.39 a scheduler can emulate 1.36, in which it is not.
*/}}
{{- define "cardroom.schedulerGateArgs" -}}
{{- $minor := (include "cardroom.schedulerVersion" . | semver).Minor | int -}}
{{- $gates := dict -}}
{{- if include "cardroom.dra" . -}}
  {{- /* So that NodeResourcesFit passes a node that has such a resource only as devices. */ -}}
  {{- if and .Values.dra.extendedResources (lt $minor 36) -}}
    {{- $gates = dict "DRAExtendedResource" true -}}
  {{- end -}}
{{- else if and (ge $minor 34) (le $minor 39) -}}
  {{- $gates = dict "DRAExtendedResource" false -}}
{{- end -}}
{{- range $name, $on := .Values.kubeScheduler.featureGates -}}
  {{- $_ := set $gates $name $on -}}
{{- end -}}
{{- $args := list -}}
{{- if and (ge $minor 37) (le $minor 39) (not (dig "DRAExtendedResource" true $gates)) -}}
  {{- $args = list "--emulated-version=1.36" -}}
  {{- /* On by default from 1.37, so the emulation would lose it. */ -}}
  {{- $_ := set $gates "DRADeviceTaintRules" (dig "DRADeviceTaintRules" true $gates) -}}
{{- end -}}
{{- range $name, $on := $gates -}}
  {{- $args = append $args (printf "--feature-gates=%s=%t" $name $on) -}}
{{- end -}}
{{ toJson $args }}
{{- end }}

{{/*
A scheduler's profile, changed so that claims and cards are left to Cardroom. Takes (list $ PROFILE).
examples/dra/kube-scheduler.yaml says why.
*/}}
{{- define "cardroom.draProfile" -}}
{{- $profile := deepCopy (index . 1) -}}
{{- $plugins := $profile.plugins | default dict -}}
{{- range $point, $set := $plugins -}}
  {{- range ($set).enabled -}}
    {{- if eq .name "DynamicResources" -}}
      {{- fail (printf "kubeScheduler.config.profiles enables DynamicResources under %s, but with dra.enabled only Cardroom may allocate claims" $point) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- $all := $plugins.multiPoint | default dict -}}
{{- $_ := set $all "disabled" (append ($all.disabled | default list) (dict "name" "DynamicResources") | uniq) -}}
{{- $_ := set $profile "plugins" (set $plugins "multiPoint" $all) -}}
{{- $others := list -}}
{{- $args := dict -}}
{{- range $profile.pluginConfig -}}
  {{- if eq .name "NodeResourcesFit" -}}
    {{- $args = .args | default dict -}}
  {{- else -}}
    {{- $others = append $others . -}}
  {{- end -}}
{{- end -}}
{{- $names := include "cardroom.managedResources" (first .) | fromJsonArray -}}
{{- $_ := set $args "ignoredResources" (concat $names ($args.ignoredResources | default list) | uniq) -}}
{{ set $profile "pluginConfig" (append $others (dict "name" "NodeResourcesFit" "args" $args)) | toYaml }}
{{- end }}

{{/* True in CEL for a pod that has a claim, or asks for an extended resource that only a DeviceClass stands for. */}}
{{- define "cardroom.claimsDevices" -}}
{{- $patterns := append (.Values.dra.extendedResources | default list) "deviceclass.resource.kubernetes.io/*" -}}
((has(object.spec.resourceClaims) && size(object.spec.resourceClaims) > 0) ||
{{ include "cardroom.celOf" $patterns | include "cardroom.asksFor" }})
{{- end }}
