{{- define "cardroom.serverConfig" -}}
{{- $name := include "cardroom.schedulerName" . -}}
{{- $config := deepCopy .Values.config -}}
{{- if not (hasKey $config.admission "schedulerName") -}}
{{- $_ := set $config.admission "schedulerName" $name -}}
{{- end -}}
{{- if and (eq .Values.host "volcano") (not (hasKey $config.kubernetes "volcanoSchedulers")) -}}
{{- $_ := set $config.kubernetes "volcanoSchedulers" (list $name) -}}
{{- end -}}
{{- if and (eq .Values.host "koord-scheduler") (not (hasKey $config.kubernetes "koordSchedulers")) -}}
{{- $_ := set $config.kubernetes "koordSchedulers" (list $name) -}}
{{- end -}}
{{- if include "cardroom.dra" . -}}
{{- $_ := set $config.kubernetes "dra" true -}}
{{- end -}}
{{- $found := include "cardroom.hamiDeviceConfig" . | fromJson -}}
{{- $_ := set $config.hami "deviceConfig" (empty $found | ternary "" (print $found.namespace "/" $found.name)) -}}
{{ toYaml $config }}
{{- end }}

{{/* The resources of NVIDIA's cards in the host's dialects, as a JSON list. */}}
{{- define "cardroom.cardResources" -}}
{{- $hami := .Values.config.hami -}}
{{- $whole := .Values.config.kubernetes.wholeGpuResource -}}
{{- $names := list $whole $hami.countResource $hami.memoryResource $hami.memoryPercentageResource $hami.coresResource -}}
{{- if eq .Values.host "kube-scheduler" -}}
  {{- $names = append $names $hami.priorityResource -}}
{{- else if eq .Values.host "volcano" -}}
  {{- $names = list $whole -}}
  {{- range list "vgpu-number" "vgpu-memory" "vgpu-cores" "gpu-memory" "gpu-number" -}}
    {{- $names = append $names (print "volcano.sh/" .) -}}
  {{- end -}}
{{- else -}}
  {{- /* With rdma and fpga, so that a pod that needs them is refused, and not bound without its devices. */ -}}
  {{- range list "gpu" "gpu.shared" "gpu-core" "gpu-memory" "gpu-memory-ratio" "rdma" "fpga" -}}
    {{- $names = append $names (print "koordinator.sh/" .) -}}
  {{- end -}}
{{- end -}}
{{ uniq $names | toJson }}
{{- end }}

{{/* The resources that the host leaves to Cardroom, as a JSON list. */}}
{{- define "cardroom.managedResources" -}}
{{- $cards := include "cardroom.cardResources" . | fromJsonArray -}}
{{ include "cardroom.deviceResources" . | fromJsonArray | concat $cards | uniq | toJson }}
{{- end }}

{{/* What kube-scheduler and koord-scheduler need in their config. Takes (list $ ADDRESS WEIGHT). */}}
{{- define "cardroom.extenderConfig" -}}
{{- $dra := include "cardroom.dra" (first .) -}}
percentageOfNodesToScore: 100
extenders:
  - urlPrefix: http://{{ index . 1 }}/extender
    filterVerb: {{ if $dra }}dra/{{ end }}filter
    prioritizeVerb: prioritize
    preemptVerb: {{ if $dra }}dra/{{ end }}preempt
    bindVerb: bind
    weight: {{ index . 2 }}
    nodeCacheCapable: true
    ignorable: false
    httpTimeout: 30s
    {{- /* A pod that has only claims asks for none of these, so it would be bound without its devices. */}}
    {{- if not $dra }}
    managedResources:
      {{- range include "cardroom.managedResources" (first .) | fromJsonArray }}
      - {name: {{ . }}, ignoredByScheduler: true}
      {{- end }}
    {{- end }}
{{- end }}

{{- define "cardroom.kubeSchedulerConfig" -}}
{{- $lease := include "cardroom.schedulerLease" . | fromYaml -}}
{{- $own := include "cardroom.extenderConfig" (list . "127.0.0.1:7601" 1) | fromYaml -}}
{{- $_ := set $own "apiVersion" "kubescheduler.config.k8s.io/v1" -}}
{{- $_ := set $own "kind" "KubeSchedulerConfiguration" -}}
{{- $_ := set $own "profiles" (list (dict "schedulerName" (include "cardroom.schedulerName" .))) -}}
{{- $_ := set $own "leaderElection" (dict "resourceName" $lease.name "resourceNamespace" $lease.namespace) -}}
{{- $config := mergeOverwrite $own (deepCopy .Values.kubeScheduler.config) -}}
{{- if include "cardroom.dra" . -}}
  {{- $profiles := list -}}
  {{- range $config.profiles | default (list dict) -}}
    {{- $profiles = append $profiles (include "cardroom.draProfile" (list $ .) | fromYaml) -}}
  {{- end -}}
  {{- $_ := set $config "profiles" $profiles -}}
{{- end -}}
{{ toYaml $config }}
{{- end }}

{{/* examples/volcano/scheduler-configmap.yaml says why each line is there. Takes (list $ ADDRESS). */}}
{{- define "cardroom.volcanoConfig" -}}
actions: "allocate, preempt, reclaim, backfill"
configurations:
- {name: allocate, arguments: {predicateErrorCacheEnable: false}}
- {name: preempt, arguments: {predicateErrorCacheEnable: false}}
- {name: reclaim, arguments: {predicateErrorCacheEnable: false}}
tiers:
- plugins:
  - name: priority
  - {name: gang, enablePreemptable: false, enableReclaimable: false}
  - name: conformance
  - name: predicates
  - name: proportion
  - name: extender
    arguments:
      extender.urlPrefix: http://{{ index . 1 }}/volcano
      extender.httpTimeout: 5s
      extender.ignorable: false
      extender.managedResources:
      {{- include "cardroom.managedResources" (first .) | fromJsonArray | toYaml | nindent 6 }}
      extender.predicateVerb: predicate
      extender.prioritizeVerb: prioritize
      extender.preemptableVerb: preemptable
      extender.reclaimableVerb: reclaimable
      extender.allocateFuncVerb: allocate
      extender.deallocateFuncVerb: deallocate
      extender.onSessionCloseVerb: close
{{- end }}
