apiVersion: v1
kind: Service
{{ include "monitor.metadata" (list . dict) }}
spec:
  clusterIP: None
  # A pod is not ready while it catches up or Kafka is out, and its metrics are what says so.
  publishNotReadyAddresses: true
  selector:
    {{- include "monitor.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8464, targetPort: http}
