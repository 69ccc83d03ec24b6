{{- if .Values.dashboardConfigMap.enabled -}}
{{- $text := include "monitor.generated" (list . "dashboard" "dashboard.json" "dashboardConfigMap") -}}
{{- $opensOn := "" -}}
{{- range ((fromJson $text).templating).list -}}
  {{- if eq .name "task" -}}
    {{- $opensOn = (.current).value -}}
  {{- end -}}
{{- end -}}
{{- $tasks := (include "monitor.facts" . | fromJson).tasks -}}
{{- if not $opensOn -}}
  {{- fail "dashboard is not the output of `monitor generate dashboard`. Give that with --set-file dashboard=FILE." -}}
{{- else if not (has $opensOn $tasks) -}}
  {{- fail (printf "The dashboard is for the task %q, but the config has %s. Run `monitor generate dashboard` on this config." $opensOn (toJson $tasks)) -}}
{{- end -}}
apiVersion: v1
kind: ConfigMap
{{ include "monitor.metadata" (list . .Values.dashboardConfigMap.labels) }}
data:
  {{- dict (printf "%s.json" (include "monitor.name" .)) $text | toYaml | nindent 2 }}
{{- end }}
