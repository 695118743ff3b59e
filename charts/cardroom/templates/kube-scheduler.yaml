{{- if eq .Values.host "kube-scheduler" }}
{{- $self := list . "scheduler" -}}
{{- $name := include "cardroom.nameOf" $self -}}
{{- $config := include "cardroom.kubeSchedulerConfig" . -}}
{{- $image := .Values.kubeScheduler.image -}}
{{- $version := include "cardroom.kubeVersion" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "cardroom.metadata" $self | nindent 2 }}
data:
  config.yaml: |
    {{- $config | nindent 4 }}
---
{{ include "cardroom.deployment" (list . "scheduler" .Values.kubeScheduler.replicas $config) }}
      serviceAccountName: {{ $name }}
      # The token is mounted below, for the scheduler alone.
      automountServiceAccountToken: false
      containers:
        - name: kube-scheduler
          image: {{ print $image.repository ":" ($image.tag | default $version) | quote }}
          {{- include "cardroom.confinement" . | nindent 10 }}
          command: [kube-scheduler]
          args:
            - --config=/etc/cardroom/config/config.yaml
            - "--bind-address={{ trimAll "[]" .Values.pods.bindAddress }}"
            - --secure-port=10259
            # Its port serves only probes, so it needs no right to read kube-system's client authorities.
            - --authentication-skip-lookup
            {{- range include "cardroom.schedulerGateArgs" . | fromJsonArray }}
            - {{ . }}
            {{- end }}
          ports:
            - {name: health, containerPort: 10259}
          livenessProbe:
            httpGet: {path: /healthz, port: health, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /healthz, port: health, scheme: HTTPS}
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.kubeScheduler.resources | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/cardroom/config, readOnly: true}
            - {name: account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
        - name: shim
          {{- include "cardroom.container" . | nindent 10 }}
          command: [cardroom-shim]
          args:
            - --listen=127.0.0.1:7601
            {{- include "cardroom.clientArgs" . | nindent 12 }}
          # A kubelet's own HTTP probe cannot reach loopback.
          livenessProbe:
            exec:
              command: [curl, --fail, --silent, --show-error, --noproxy, "*", "http://127.0.0.1:7601/healthz"]
            timeoutSeconds: 5
            failureThreshold: 6
          {{- /* It outlasts the scheduler, whose last binds go through it. */}}
          {{- include "cardroom.linger" . | nindent 10 }}
          resources:
            {{- toYaml .Values.shim.resources | nindent 12 }}
          volumeMounts:
            {{- include "cardroom.certificateMounts" . | nindent 12 }}
      {{- include "cardroom.certificateVolumes" $self | nindent 6 }}
        - name: config
          configMap: {name: {{ $name }}}
        - name: account
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap:
                  name: kube-root-ca.crt
                  items: [{key: ca.crt, path: ca.crt}]
              - downwardAPI:
                  items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]
{{- end }}
