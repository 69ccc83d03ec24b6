# For Argo Rollouts 1.8 or later: may a model version be released?
# It gives the verdict of `monitor gate`. See docs/recipes/release-a-version.md.
# The query gives 1 (pass), -1 (fail) or 0 (too early to say, or no data).
# Use it in an `analysis` step. A background analysis counts as passed if the steps end first.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: classifier-comparison
spec:
  args:
    - name: task
    - name: model  # `default`, if the predictions name none
    - name: version  # the model_version of the new version's predictions
    - {name: prometheus, value: "http://prometheus-operated.monitoring:9090"}
    - {name: score, value: macro_f1}
    - {name: window, value: all}
  metrics:
    - name: no-worse-than-baseline
      # The first verdict decides. After a day without one, the rollout pauses.
      interval: 5m
      count: 288
      inconclusiveLimit: 287  # keep it under count
      consecutiveSuccessLimit: 1
      failureLimit: 0
      # A query that fails is tried again after 10 s, so Prometheus may be away for a day.
      consecutiveErrorLimit: 8640
      successCondition: result[0] == 1
      failureCondition: result[0] == -1
      provider:
        prometheus:
          address: "{{args.prometheus}}"
          query: |
            min(
              classifier_release_verdict{task="{{args.task}}", model="{{args.model}}", model_version="{{args.version}}", window="{{args.window}}", score="{{args.score}}"}
              and on (job, instance, task) classifier_monitor_caught_up == 1
            ) or vector(0)
