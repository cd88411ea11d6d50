{{/* Short enough for a suffix within the 63 characters of a label. */}}
{{- define "floegate.name" -}}
{{- if contains "floegate" .Release.Name -}}
{{ .Release.Name }}
{{- else -}}
{{ .Release.Name | trunc 48 | trimSuffix "-" }}-floegate
{{- end -}}
{{- end }}

{{- define "floegate.release" -}}
app.kubernetes.io/name: floegate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The gateway's pods, and not the Job's. */}}
{{- define "floegate.selector" -}}
{{ include "floegate.release" . }}
app.kubernetes.io/component: gateway
{{- end }}

{{- define "floegate.labels" -}}
{{ include "floegate.release" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end }}

{{- define "floegate.metadata" -}}
name: {{ include "floegate.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "floegate.labels" . | nindent 2 }}
{{- end }}

{{- define "floegate.serviceAccount" -}}
{{ .Values.serviceAccount.name | default (include "floegate.name" .) }}
{{- end }}

{{- define "floegate.scheme" -}}
{{ if .Values.tls.secret }}https{{ else }}http{{ end }}
{{- end }}

{{- define "floegate.host" -}}
{{ include "floegate.name" . }}.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "floegate.url" -}}
{{ include "floegate.scheme" . }}://{{ include "floegate.host" . }}:{{ .Values.service.port }}
{{- end }}

{{/* Takes a list: the variable's name, and values with `secret` and `key`. */}}
{{- define "floegate.secretVariable" -}}
- name: {{ first . }}
  valueFrom:
    secretKeyRef:
      name: {{ (last .).secret | quote }}
      key: {{ (last .).key | quote }}
{{- end }}

{{/* What the gateway's pods and the Job's have in common. */}}
{{- define "floegate.pod" -}}
# Otherwise Services would put FLOEGATE_PORT and the like among the gateway's own variables.
enableServiceLinks: false
automountServiceAccountToken: false
securityContext:
  {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $field := list "nodeSelector" "tolerations" "priorityClassName" }}
{{- with get $.Values $field }}
{{ toYaml (dict $field .) }}
{{- end }}
{{- end }}
{{- end }}

{{- define "floegate.container" -}}
{{- with .Values.image -}}
image: "{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}"
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}

{{/* A schema cannot compare two values. */}}
{{- define "floegate.checkValues" -}}
{{- range list .Values.secretKey.secret .Values.adminToken.secret .Values.database.secret .Values.tls.secret }}
{{- if has . $.Values.secretFiles.secrets }}
{{- fail (printf "secretFiles.secrets must not name %s: an admin could send the gateway's own secrets to a remote" .) }}
{{- end }}
{{- end }}
{{- with dig "limits" "memory" "" .Values.resources }}
{{- $limit := mul (regexFind "^[0-9]+" .) (ternary 1024 1 (hasSuffix "Gi" .)) }}
{{- $needed := add $.Values.gateway.cacheMib 256 }}
{{- if lt $limit $needed }}
{{- fail (printf "resources.limits.memory must be at least %dMi, which is gateway.cacheMib and 256Mi for requests" $needed) }}
{{- end }}
{{- end }}
{{- end }}
