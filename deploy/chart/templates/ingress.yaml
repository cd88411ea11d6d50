{{- with .Values.ingress }}
{{- if .enabled -}}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "floegate.metadata" $ | nindent 2 }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ quote .host }}]
      {{- with .tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          {{- range concat (list "/v1" "/.well-known") (ternary (list "/admin" "/console") list .admin) }}
          - path: {{ . }}
            pathType: Prefix
            backend:
              service:
                name: {{ include "floegate.name" $ }}
                port:
                  name: api
          {{- end }}
{{- end }}
{{- end }}
