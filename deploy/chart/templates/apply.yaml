{{- if .Values.settings }}
{{- $name := printf "%s-apply" (include "floegate.name" .) }}
{{- $hasCa := and .Values.tls.secret .Values.tls.caKey -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "floegate.metadata" . | nindent 2 }}
data:
  settings.yaml: |
    {{- toYaml .Values.settings | nindent 4 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "floegate.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade,post-rollback
    # Until then its log shows the diff, or what is wrong with the settings.
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  # Applying is all or nothing, so it can be tried again if a replica stops under it.
  backoffLimit: 2
  activeDeadlineSeconds: 900
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels:
        {{- include "floegate.release" . | nindent 8 }}
        app.kubernetes.io/component: apply
    spec:
      {{- include "floegate.pod" . | nindent 6 }}
      restartPolicy: Never
      {{- $apply := list "apply" "-f" "/etc/floegate/settings/settings.yaml" }}
      {{- if .Values.apply.prune }}
      {{- $apply = append $apply "--prune" }}
      {{- end }}
      {{- range $field, $args := dict "initContainers" (list "ready" "--wait" "10m") "containers" $apply }}
      {{ $field }}:
        - name: {{ first $args }}
          {{- include "floegate.container" $ | nindent 10 }}
          args: {{ toJson $args }}
          env:
            - name: FLOEGATE_URL
              value: {{ $.Values.apply.url | default (include "floegate.url" $) | quote }}
            {{- include "floegate.secretVariable" (list "FLOEGATE_ADMIN_TOKEN" $.Values.adminToken) | nindent 12 }}
            {{- if $hasCa }}
            - name: SSL_CERT_FILE
              value: /etc/floegate/tls/ca.crt
            {{- end }}
          {{- with $.Values.apply.secrets }}
          envFrom:
            {{- range . }}
            - secretRef:
                name: {{ quote . }}
            {{- end }}
          {{- end }}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 256Mi}
          volumeMounts:
            - name: settings
              mountPath: /etc/floegate/settings
              readOnly: true
            {{- if $hasCa }}
            - name: ca
              mountPath: /etc/floegate/tls
              readOnly: true
            {{- end }}
      {{- end }}
      volumes:
        - name: settings
          configMap:
            name: {{ include "floegate.name" . }}
        {{- if $hasCa }}
        - name: ca
          secret:
            secretName: {{ quote .Values.tls.secret }}
            items:
              - key: {{ quote .Values.tls.caKey }}
                path: ca.crt
        {{- end }}
{{- end }}
