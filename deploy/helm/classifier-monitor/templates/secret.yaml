{{- include "monitor.checkConfig" . -}}
# A Secret, because a config may hold a password.
apiVersion: v1
kind: Secret
{{ include "monitor.metadata" (list . dict) }}
data:
  config.yaml: {{ include "monitor.configText" . | b64enc | quote }}
