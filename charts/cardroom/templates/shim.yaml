{{- if ne .Values.host "kube-scheduler" }}
{{- $self := list . "shim" -}}
{{- $address := print "cardroom:PASSWORD@" (include "cardroom.dnsNameOf" $self) ":7601" -}}
# For the scheduler's own config, once the shim's password has taken the place of PASSWORD. Nothing reads it here.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "cardroom.metadata" (list . "host") | nindent 2 }}
data:
  {{- if eq .Values.host "volcano" }}
  volcano-scheduler.conf: |
    {{- include "cardroom.volcanoConfig" (list . $address) | nindent 4 }}
  {{- else }}
  extender.yaml: |
    {{- include "cardroom.extenderConfig" (list . $address 20) | nindent 4 }}
  {{- if include "cardroom.dra" . }}
  profile.yaml: |
    {{- include "cardroom.draProfile" (list . dict) | nindent 4 }}
  {{- end }}
  {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "cardroom.metadata" $self | nindent 2 }}
spec:
  # A shim notes that it has lost one of a Volcano session's calls, so it must get them all.
  sessionAffinity: ClientIP
  selector:
    {{- include "cardroom.selector" $self | nindent 4 }}
  ports:
    - {name: http, port: 7601, targetPort: http}
---
{{ include "cardroom.deployment" (list . "shim" .Values.shim.replicas "") }}
      automountServiceAccountToken: false
      containers:
        - name: shim
          {{- include "cardroom.container" . | nindent 10 }}
          command: [cardroom-shim]
          args:
            - --listen={{ .Values.pods.bindAddress }}:7601
            - --password-file=/etc/cardroom/password/password
            {{- include "cardroom.clientArgs" . | nindent 12 }}
          ports:
            - {name: http, containerPort: 7601}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          # Not /readyz: while the server is down, the shim must still pass the pods that want no GPU.
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            periodSeconds: 5
          {{- include "cardroom.linger" . | nindent 10 }}
          resources:
            {{- toYaml .Values.shim.resources | nindent 12 }}
          volumeMounts:
            {{- include "cardroom.certificateMounts" . | nindent 12 }}
            - {name: password, mountPath: /etc/cardroom/password, readOnly: true}
      {{- include "cardroom.certificateVolumes" $self | nindent 6 }}
        - name: password
          secret:
            secretName: {{ include "cardroom.passwordSecretName" . | quote }}
            items: [{key: password, path: password}]
            defaultMode: 288
{{- end }}
