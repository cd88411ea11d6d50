{{- include "floegate.checkValues" . }}
{{- $gateway := .Values.gateway }}
{{- $scheme := include "floegate.scheme" . | upper }}
{{- $ingressUrl := ternary (printf "https://%s" .Values.ingress.host) "" .Values.ingress.enabled -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "floegate.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if and .Values.persistence.enabled (le (int .Values.replicas) 1) }}
    # A second pod might not get the volume, and must not share a SQLite file.
    type: Recreate
    {{- else }}
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
    {{- end }}
  selector:
    matchLabels:
      {{- include "floegate.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "floegate.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "floegate.pod" . | nindent 6 }}
      serviceAccountName: {{ include "floegate.serviceAccount" . | quote }}
      # After the delay, requests in flight get 25 s and their records 10 s.
      terminationGracePeriodSeconds: {{ add $gateway.drainDelaySeconds 40 }}
      {{- with .Values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.spreadOver }}
      topologySpreadConstraints:
        {{- range . }}
        - topologyKey: {{ quote . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "floegate.selector" $ | nindent 14 }}
        {{- end }}
      {{- end }}
      containers:
        - name: gateway
          {{- include "floegate.container" . | nindent 10 }}
          args: [serve]
          env:
            {{- include "floegate.secretVariable" (list "FLOEGATE_SECRET_KEY" .Values.secretKey) | nindent 12 }}
            {{- if .Values.adminToken.enabled }}
            {{- include "floegate.secretVariable" (list "FLOEGATE_ADMIN_TOKEN" .Values.adminToken) | nindent 12 }}
            {{- end }}
            {{- if eq .Values.database.type "postgresql" }}
            {{- include "floegate.secretVariable" (list "FLOEGATE_DATABASE_URL" .Values.database) | nindent 12 }}
            {{- end }}
            {{- range $name, $value := dict
              "ALLOW_HTTP" (join "," $gateway.allowHttp)
              "AUDIT_RETENTION" $gateway.auditRetention
              "CACHE_MIB" (int $gateway.cacheMib | toString)
              "DATA_DIR" "/var/lib/floegate"
              "DATABASE_GRACE" (printf "%ds" (int $gateway.databaseGraceSeconds))
              "DRAIN_DELAY" (printf "%ds" (int $gateway.drainDelaySeconds))
              "LISTEN" (ternary "[::]:8181" "0.0.0.0:8181" .Values.service.ipv6)
              "LOCAL_ROOT" (ternary "/var/lib/floegate/warehouse" "/var/lib/floegate" .Values.persistence.enabled)
              "LOG" $gateway.log
              "LOG_FORMAT" $gateway.logFormat
              "NO_ADMIN_TOKEN" (not .Values.adminToken.enabled)
              "OTLP_ENDPOINT" $gateway.otlpEndpoint
              "PUBLIC_URL" ($gateway.publicUrl | default $ingressUrl)
              "REQUESTS_PER_SECOND" (int $gateway.requestsPerSecond)
              "SECRETS_DIR" "/etc/floegate/secrets"
              "SURVEY_INTERVAL" $gateway.surveyInterval
              "TLS_CERTIFICATE" (and .Values.tls.secret "/etc/floegate/tls/tls.crt")
              "TLS_KEY" (and .Values.tls.secret "/etc/floegate/tls/tls.key")
              "TOKEN_LIFETIME" $gateway.tokenLifetime
              "TRUSTED_PROXIES" (join "," $gateway.trustedProxies) }}
            {{- if $value }}
            - name: FLOEGATE_{{ $name }}
              value: {{ quote $value }}
            {{- end }}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: api
              containerPort: 8181
          # It answers once the database is migrated, which replicas do in turn.
          startupProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          # It asks no database, since a restart would not bring one back.
          livenessProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ $scheme }}}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # Without the database every replica fails this at once, yet serves reads for the grace.
          # Kubernetes drops a stopping pod without waiting for it.
          readinessProbe:
            httpGet: {path: /readyz, port: api, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: {{ div (add $gateway.databaseGraceSeconds 4) 5 | add1 }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - name: data
              mountPath: /var/lib/floegate
              # Without a claim, a `local` remote's tables would vanish with the pod, so they are refused.
              readOnly: {{ not .Values.persistence.enabled }}
            - name: tmp
              mountPath: /tmp
            {{- if or .Values.secretFiles.secrets .Values.secretFiles.tokens }}
            - name: secrets
              mountPath: /etc/floegate/secrets
              readOnly: true
            {{- end }}
            {{- if .Values.tls.secret }}
            - name: tls
              mountPath: /etc/floegate/tls
              readOnly: true
            {{- end }}
      volumes:
        - name: data
          {{- if .Values.persistence.enabled }}
          persistentVolumeClaim:
            claimName: {{ .Values.persistence.existingClaim | default (include "floegate.name" .) | quote }}
          {{- else }}
          emptyDir: {}
          {{- end }}
        - name: tmp
          emptyDir: {}
        {{- if or .Values.secretFiles.secrets .Values.secretFiles.tokens }}
        - name: secrets
          projected:
            defaultMode: 288  # 0440
            sources:
              {{- range .Values.secretFiles.secrets }}
              - secret:
                  name: {{ quote . }}
              {{- end }}
              {{- range $file, $audience := .Values.secretFiles.tokens }}
              - serviceAccountToken:
                  path: {{ quote $file }}
                  audience: {{ quote $audience }}
                  expirationSeconds: 3600
              {{- end }}
        {{- end }}
        {{- with .Values.tls.secret }}
        - name: tls
          secret:
            secretName: {{ quote . }}
            defaultMode: 288  # 0440
        {{- end }}
