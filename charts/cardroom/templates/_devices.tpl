{{/*
The resources of counted devices and of HAMi's other vendors. A pattern is a name, or a prefix and a `*`.
Any of the values may be absent, since `helm upgrade --reuse-values` brings no defaults for new keys.
*/}}

{{/*
HAMi's device ConfigMap, as JSON with `namespace`, `name` and `text`. Empty if the chart cannot see it, and then the
server is told not to read it: a host must not leave a resource to a server that knows it by another name.
It is read once for all templates, which share .Values.
*/}}
{{- define "cardroom.hamiDeviceConfig" -}}
{{- if not (hasKey .Values "_hamiDeviceConfig") -}}
  {{- $found := dict -}}
  {{- with dig "deviceConfig" "kube-system/hami-scheduler-device" .Values.config.hami -}}
    {{- $path := split "/" . -}}
    {{- $text := ($.Values.devices).hamiConfig -}}
    {{- if not $text -}}
      {{- $text = get ((lookup "v1" "ConfigMap" $path._0 $path._1).data | default dict) "device-config.yaml" -}}
    {{- end -}}
    {{- if $text -}}
      {{- $found = dict "namespace" $path._0 "name" $path._1 "text" $text -}}
    {{- end -}}
  {{- end -}}
  {{- $_ := set .Values "_hamiDeviceConfig" $found -}}
{{- end -}}
{{ toJson .Values._hamiDeviceConfig }}
{{- end }}

{{/*
The resources of HAMi's other vendors, as a JSON list. As in the server, a missing section keeps its defaults.
The server also keeps them for a faulty section, whose own names nobody would then count, so that is an error here.
*/}}
{{- define "cardroom.vendorResources" -}}
{{- $found := include "cardroom.hamiDeviceConfig" . | fromJson -}}
{{- $config := $found.text | default "{}" | fromYaml -}}
{{- $faults := compact (list $config.Error) -}}
{{- $names := list -}}
{{- range $section, $entries := .Files.Get "files/hami-devices.yaml" | fromYaml -}}
  {{- $given := not (kindIs "invalid" (index $config $section)) -}}
  {{- if $given -}}
    {{- $entries = index $config $section -}}
  {{- end -}}
  {{- $keys := list "resourceCountName" "resourceMemoryName" "resourceCoreName" -}}
  {{- $required := list "resourceCountName" -}}
  {{- if eq $section "vnpus" -}}
    {{- $keys = prepend (rest $keys) "resourceName" -}}
    {{- $required = list "resourceName" "commonWord" "memoryAllocatable" "memoryCapacity" -}}
    {{- /* In older versions of HAMi the section is the list itself. */ -}}
    {{- if kindIs "map" $entries -}}
      {{- $entries = $entries.configs | default list -}}
    {{- end -}}
  {{- else if eq $section "iluvatars" -}}
    {{- $required = append $required "commonWord" -}}
  {{- else if has $section (list "biren" "vastai") -}}
    {{- $keys = $required -}}
  {{- end -}}
  {{- range kindIs "slice" $entries | ternary $entries (list $entries) -}}
    {{- $entry := kindIs "map" . | ternary . dict -}}
    {{- range $required -}}
      {{- if and $given (not (get $entry .)) -}}
        {{- $faults = append $faults (printf "%s lacks %s" $section .) -}}
      {{- end -}}
    {{- end -}}
    {{- range $keys -}}
      {{- with get $entry . -}}
        {{- if not (regexMatch "^[a-z0-9][a-z0-9.-]*/[A-Za-z0-9][A-Za-z0-9._-]*$" (toString .)) -}}
          {{- $faults = append $faults (printf "%q is not the name of an extended resource" (toString .)) -}}
        {{- else if has . $names -}}
          {{- $faults = append $faults (printf "%s is used twice" .) -}}
        {{- end -}}
        {{- $names = append $names . -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- with $faults -}}
  {{- fail (printf `HAMi's device config %s/%s: %s. Correct it, or set config.hami.deviceConfig to ""` $found.namespace $found.name (first .)) -}}
{{- end -}}
{{ toJson $names }}
{{- end }}

{{/* The patterns of the resources that the server counts, as a JSON list. */}}
{{- define "cardroom.countedPatterns" -}}
{{- $default := (.Files.Get "files/counted-devices.yaml" | fromYaml).default -}}
{{ dig "countedResources" $default .Values.config.kubernetes | toJson }}
{{- end }}

{{/* A regular expression for the names that match any of a list of patterns. For an empty list it matches no name. */}}
{{- define "cardroom.regexOf" -}}
^({{ join "|" . | replace "." "[.]" | replace "*" ".*" }})$
{{- end }}

{{/* The same in CEL, of the variable `name`. */}}
{{- define "cardroom.celOf" -}}
{{- $exact := list -}}
{{- $tests := list -}}
{{- range . -}}
  {{- if hasSuffix "*" . -}}
    {{- $tests = append $tests (printf "name.startsWith(%q)" (trimSuffix "*" .)) -}}
  {{- else -}}
    {{- $exact = append $exact . -}}
  {{- end -}}
{{- end -}}
({{ prepend $tests (print "name in " (toJson $exact)) | join " || " }})
{{- end }}

{{/* The counted resources by their exact names, which is all that a host takes, as a JSON list. */}}
{{- define "cardroom.countedResources" -}}
{{- $patterns := include "cardroom.countedPatterns" . | fromJsonArray -}}
{{- $file := .Files.Get "files/counted-devices.yaml" | fromYaml -}}
{{- $known := list -}}
{{- range $file.default -}}
  {{- if not (hasSuffix "*" .) -}}
    {{- $known = append $known . -}}
  {{- end -}}
{{- end -}}
{{- range $file.migProfiles -}}
  {{- range .profiles -}}
    {{- $name := print "nvidia.com/mig-" (replace "+" "." .) -}}
    {{- $known = concat $known (list $name (print $name ".shared")) -}}
  {{- end -}}
{{- end -}}
{{- range (.Values.devices).extraNames -}}
  {{- if not (regexMatch (include "cardroom.regexOf" $patterns) .) -}}
    {{- fail (printf "devices.extraNames: %s matches nothing in config.kubernetes.countedResources, so nobody would count it" .) -}}
  {{- end -}}
  {{- $known = append $known . -}}
{{- end -}}
{{- $names := list -}}
{{- range $pattern := $patterns -}}
  {{- if hasSuffix "*" $pattern -}}
    {{- $matching := list -}}
    {{- range $known -}}
      {{- if hasPrefix (trimSuffix "*" $pattern) . -}}
        {{- $matching = append $matching . -}}
      {{- end -}}
    {{- end -}}
    {{- if not $matching -}}
      {{- fail (printf "config.kubernetes.countedResources: a scheduler needs the exact names that %s stands for; list them in devices.extraNames" $pattern) -}}
    {{- end -}}
    {{- $names = concat $names $matching -}}
  {{- else -}}
    {{- $names = append $names $pattern -}}
  {{- end -}}
{{- end -}}
{{ toJson $names }}
{{- end }}

{{/* The vendors' resources that the host can serve, as a JSON list. Volcano cannot take HAMi's node lock. */}}
{{- define "cardroom.servedVendorResources" -}}
{{ eq .Values.host "volcano" | ternary "[]" (include "cardroom.vendorResources" .) }}
{{- end }}

{{/* The exact names of both kinds that the host leaves to Cardroom, as a JSON list. */}}
{{- define "cardroom.deviceResources" -}}
{{- $excluded := include "cardroom.regexOf" ((.Values.devices).exclude | default list) -}}
{{- $vendors := include "cardroom.servedVendorResources" . | fromJsonArray -}}
{{- $names := list -}}
{{- range include "cardroom.countedResources" . | fromJsonArray | concat $vendors -}}
  {{- if not (regexMatch $excluded .) -}}
    {{- $names = append $names . -}}
  {{- end -}}
{{- end -}}
{{ toJson $names }}
{{- end }}

{{/*
Stops an install or upgrade whose webhook would take pods from a running scheduler of HAMi, until the values say
which of the two gets them. Schedulers that share a Lease never run at once, so that is a takeover.
*/}}
{{- define "cardroom.checkHamiScheduler" -}}
{{- $found := include "cardroom.hamiDeviceConfig" . | fromJson -}}
{{- $decided := hasKey (.Values.devices | default dict) "exclude" -}}
{{- $takesOver := and (eq .Values.host "kube-scheduler") .Values.kubeScheduler.lease.name -}}
{{- $routes := (include "cardroom.serverConfig" . | fromYaml).admission.schedulerName -}}
{{- if and $found $routes (not $decided) (not $takesOver) -}}
  {{- $name := trimSuffix "-device" $found.name -}}
  {{- if ((lookup "apps/v1" "Deployment" $found.namespace $name).spec).replicas -}}
    {{- fail (printf `HAMi's scheduler %s/%s is running, and Cardroom's webhook would take its pods for other vendors' devices. Set devices.exclude to the resources that stay with HAMi, such as ["huawei.com/*"] or ["*"], or to [] for none` $found.namespace $name) -}}
  {{- end -}}
{{- end -}}
{{- end }}
