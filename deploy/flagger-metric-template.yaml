# For Flagger 1.29 or later: may a model version be released?
# It gives the verdict of `monitor gate`. See docs/recipes/release-a-version.md.
# The query gives 1 (pass), -1 (fail) or 0 (too early to say, or no data). The Canary's analysis
# needs both parts below. The metric rolls back a version that fails. The webhook, which runs in
# Flagger's load tester, holds the promotion until the version passes, and counts no failed check.
# It waits with no time limit, so keep your usual `analysis.threshold`. If the predictions name no
# model, it is `default`.
#
#   metrics:
#     - name: not-worse-than-baseline
#       templateRef: {name: classifier-comparison}
#       thresholdRange: {min: 0}
#       templateVariables: {task: fraud, model: forest, version: "8", score: macro_f1, window: all}
#   webhooks:
#     - name: passes-against-baseline
#       type: confirm-promotion
#       url: http://flagger-loadtester.test/
#       timeout: 30s
#       metadata:
#         type: bash
#         cmd: >-
#           curl --silent --fail http://prometheus-operated.monitoring:9090/api/v1/query
#           --data-urlencode 'query=min(classifier_release_verdict{task="fraud",
#           model="forest", model_version="8", window="all", score="macro_f1"}
#           and on (job, instance, task) classifier_monitor_caught_up == 1) == 1'
#           | grep '"value"'
apiVersion: flagger.app/v1beta1
kind: MetricTemplate
metadata:
  name: classifier-comparison
spec:
  provider:
    type: prometheus
    address: http://prometheus-operated.monitoring:9090
  query: |
    min(
      classifier_release_verdict{task="{{ variables.task }}", model="{{ variables.model }}", model_version="{{ variables.version }}", window="{{ variables.window }}", score="{{ variables.score }}"}
      and on (job, instance, task) classifier_monitor_caught_up == 1
    ) or vector(0)
