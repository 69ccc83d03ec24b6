{{- if ne .Values.mode "lone" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "monitor.metadata" (list . dict) }}
spec:
  maxUnavailable: 1
  # In a Kafka outage no pod is ready, and that must not stop a node from draining.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "monitor.selector" . | nindent 6 }}
{{- end }}
