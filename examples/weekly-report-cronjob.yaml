# Keeps each week's report on the claim `reports`, which you create. See docs/recipes/weekly-report.md.
# If the service has a login, mount its config and add --config. With several tasks, add --task.
apiVersion: batch/v1
kind: CronJob
metadata: {name: weekly-report}
spec:
  schedule: "0 7 * * 1"
  timeZone: America/New_York
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: OnFailure
          securityContext: {runAsNonRoot: true, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
          containers:
            - name: report
              image: YOUR_REGISTRY/classifier-monitor:0.1.0
              securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
              command: [sh, -c]
              args:
                - monitor report --url http://risk-classifier-monitor:8464 --format html > /reports/`date +%F`.html
              volumeMounts: [{name: reports, mountPath: /reports}]
          volumes: [{name: reports, persistentVolumeClaim: {claimName: reports}}]
