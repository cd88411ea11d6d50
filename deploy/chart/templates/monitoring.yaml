{{- $name := include "floegate.name" . }}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "floegate.metadata" . | nindent 2 }}
    {{- with .Values.monitoring.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "floegate.release" . | nindent 6 }}
  endpoints:
    - port: api
      path: /metrics
      interval: 15s
      scheme: {{ include "floegate.scheme" . }}
      {{- if .Values.tls.secret }}
      tlsConfig:
        serverName: {{ (.Values.apply.url | default (include "floegate.url" .) | urlParse).hostname }}
        {{- with .Values.tls.caKey }}
        ca:
          secret:
            name: {{ quote $.Values.tls.secret }}
            key: {{ quote . }}
        {{- end }}
      {{- end }}
{{- end }}
{{- if .Values.monitoring.prometheusRule }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "floegate.metadata" . | nindent 2 }}
    {{- with .Values.monitoring.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- /* Narrowed to this release, so that two releases do not report each other. */}}
  {{- $release := printf "job=%q, namespace=%q" $name .Release.Namespace }}
  {{- .Files.Get "monitoring/alerts.yaml" | replace `job=~".*floegate.*"` $release | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-grafana
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "floegate.labels" . | nindent 4 }}
    grafana_dashboard: "1"
data:
  floegate.json: |
    {{- .Files.Get "monitoring/dashboard.json" | trim | nindent 4 }}
{{- end }}
