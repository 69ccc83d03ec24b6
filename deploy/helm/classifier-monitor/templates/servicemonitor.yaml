{{- if .Values.serviceMonitor.enabled -}}
{{- $facts := include "monitor.facts" . | fromJson -}}
{{- $scrape := .Values.serviceMonitor -}}
{{- if ne $facts.hasTls (not (empty $scrape.tlsConfig)) -}}
  {{- fail "http.tls in the config and serviceMonitor.tlsConfig go together. Set both or neither; the second is like `ca: {secret: {name: monitor-tls, key: ca.crt}}`." -}}
{{- end -}}
{{- if ne $facts.hasLogin (not (empty $scrape.basicAuthSecret)) -}}
  {{- fail "http.basic_auth in the config and serviceMonitor.basicAuthSecret go together. Set both or neither; the second names a Secret with `username` and `password`." -}}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "monitor.metadata" (list . $scrape.labels) }}
spec:
  selector:
    matchLabels:
      {{- include "monitor.selector" . | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ $scrape.interval }}
      scheme: {{ ternary "https" "http" $facts.hasTls }}
      {{- with $scrape.tlsConfig }}
      # Prometheus connects to a pod's address, which no certificate names.
      tlsConfig:
        {{- $service := printf "%s.%s.svc" (include "monitor.name" $) $.Release.Namespace }}
        {{- merge (deepCopy .) (dict "serverName" $service) | toYaml | nindent 8 }}
      {{- end }}
      {{- with $scrape.basicAuthSecret }}
      basicAuth:
        username: {name: {{ quote . }}, key: username}
        password: {name: {{ quote . }}, key: password}
      {{- end }}
      # A pod keeps its name through a restart, but not its address.
      relabelings:
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_name]
          targetLabel: instance
{{- end }}
