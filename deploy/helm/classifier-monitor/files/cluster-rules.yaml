# Written by `monitor generate rules`. Change the monitor's config, not this file.
groups:
- name: classifier-monitor.default
  rules:
  - alert: ClassifierAccuracyLow
    expr: |-
      max by (namespace, task, model, model_version, window) (
        classifier_accuracy{task="default", window="5m"}
        and classifier_accuracy_upper{task="default", window="5m"} < 0.9
        and ignoring (beta) classifier_pairs{task="default", window="5m"} >= 200
        and on (job, instance, task) (classifier_monitor_caught_up{task="default"} == 1
          or time() - classifier_monitor_progress_timestamp_seconds{task="default"} < 300)
      )
    for: 1m
    keep_firing_for: 4m
    labels:
      severity: critical
      task: default
    annotations:
      summary: A model's accuracy is under its objective.
      description: 'The accuracy of {{ $labels.model | printf "%q" }} version {{ $labels.model_version
        | printf "%q" }} (task {{ $labels.task }}) is {{ $value | printf "%.3f" }} in the window 5m, and
        its whole 95 % interval is under 0.9.{{ if not $labels.input }}{{ with printf "max by (input,
        reason) (classifier_%s{task=%+q,model=%+q,model_version=%+q})" "input_alarm" $labels.task $labels.model
        $labels.model_version | query }} The input {{ . | first | label "input" | printf "%q" }} is broken:
        {{ . | first | label "reason" | printf "%q" }}.{{ end }}{{ end }}{{ if not $labels.slice }}{{
        with printf "max by (slice, slice_value) (classifier_%s{task=%+q,model=%+q,model_version=%+q})"
        "slice_drift_active" $labels.task $labels.model $labels.model_version | query }} It has fallen
        where {{ printf "%q is %q" (label "slice" (first .)) (label "slice_value" (first .)) | reReplaceAll
        `^"([^+]*)[+]([^+]*)" is "([^+]*)[+]([^+]*)"$` `"$1" is "$3" and "$2" is "$4"` }}.{{ end }}{{
        with printf "max by (slice, slice_value) (classifier_%s{task=%+q,model=%+q,model_version=%+q})"
        "slice_shift_recent_share" $labels.task $labels.model $labels.model_version | query }} Traffic
        has moved to where {{ printf "%q is %q" (label "slice" (first .)) (label "slice_value" (first
        .)) | reReplaceAll `^"([^+]*)[+]([^+]*)" is "([^+]*)[+]([^+]*)"$` `"$1" is "$3" and "$2" is "$4"`
        }}, which was always hard: it is now {{ . | first | value | humanizePercentage }}.{{ end }}{{
        end }}{{ with printf "max by (true_class, predicted_class) (classifier_%s{task=%+q,model=%+q,model_version=%+q,slice=%+q,slice_value=%+q})"
        "slice_drift_mistake_info" $labels.task $labels.model $labels.model_version $labels.slice $labels.slice_value
        | query }} Above all, {{ . | first | label "true_class" | printf "%q" }} is mistaken for {{ .
        | first | label "predicted_class" | printf "%q" }}.{{ end }}{{ with printf "max by () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q})"
        "label_coverage" $labels.task $labels.model $labels.model_version (or $labels.window "5m") | query
        }} Label coverage: {{ . | first | value | humanizePercentage }}.{{ end }}{{ with printf "max by
        () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q}) >= 0.01" "implied_share" $labels.task
        $labels.model $labels.model_version (or $labels.window "5m") | query }} {{ . | first | value |
        humanizePercentage }} of the pairs have no label of their own, but the implied one.{{ end }}{{
        with printf "max by () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q})" "label_delay_median_seconds"
        $labels.task $labels.model $labels.model_version (or $labels.window "5m") | query }} Median label
        delay: {{ . | first | value | humanizeDuration }}.{{ end }}{{ with printf "max by () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q})"
        "plain_accuracy" $labels.task $labels.model $labels.model_version (or $labels.window "5m") | query
        }} The scores are corrected for label delay. The plain accuracy is {{ . | first | value | printf
        "%.3f" }}.{{ end }}{{ range query "max by (stream) (sum without (reason) (increase(classifier_monitor_rejected_events_total{task=\"default\"}[1h]))
        / (increase(classifier_monitor_events_total{task=\"default\"}[1h]) - increase(classifier_monitor_excluded_events_total{task=\"default\"}[1h])))
        >= 0.01" | sortByLabel "stream" }} The scores leave out {{ .Value | humanizePercentage }} of the
        task''s {{ .Labels.stream }} of the last hour, which were rejected.{{ end }}'
      runbook_url: docs/runbook.md#classifieraccuracylow
      page_url: http://127.0.0.1:8464/?task={{ $labels.task | urlquery }}{{ range $name, $value := $labels
        }}{{ if match "^(model|model_version|class|slice|slice_value|window)$" $name }}&{{ $name }}={{
        $value | urlquery }}{{ end }}{{ end }}
  - alert: ClassifierBalancedAccuracyLow
    expr: |-
      max by (namespace, task, model, model_version, window) (
        classifier_balanced_accuracy{task="default", window="5m"}
        and classifier_balanced_accuracy_upper{task="default", window="5m"} < 0.8
        and ignoring (beta) classifier_pairs{task="default", window="5m"} >= 200
        and on (job, instance, task) (classifier_monitor_caught_up{task="default"} == 1
          or time() - classifier_monitor_progress_timestamp_seconds{task="default"} < 300)
      )
    for: 1m
    keep_firing_for: 4m
    labels:
      severity: critical
      task: default
    annotations:
      summary: A model's balanced accuracy is under its objective.
      description: 'The balanced accuracy of {{ $labels.model | printf "%q" }} version {{ $labels.model_version
        | printf "%q" }} (task {{ $labels.task }}) is {{ $value | printf "%.3f" }} in the window 5m, and
        its whole 95 % interval is under 0.8.{{ if not $labels.input }}{{ with printf "max by (input,
        reason) (classifier_%s{task=%+q,model=%+q,model_version=%+q})" "input_alarm" $labels.task $labels.model
        $labels.model_version | query }} The input {{ . | first | label "input" | printf "%q" }} is broken:
        {{ . | first | label "reason" | printf "%q" }}.{{ end }}{{ end }}{{ if not $labels.slice }}{{
        with printf "max by (slice, slice_value) (classifier_%s{task=%+q,model=%+q,model_version=%+q})"
        "slice_drift_active" $labels.task $labels.model $labels.model_version | query }} It has fallen
        where {{ printf "%q is %q" (label "slice" (first .)) (label "slice_value" (first .)) | reReplaceAll
        `^"([^+]*)[+]([^+]*)" is "([^+]*)[+]([^+]*)"$` `"$1" is "$3" and "$2" is "$4"` }}.{{ end }}{{
        with printf "max by (slice, slice_value) (classifier_%s{task=%+q,model=%+q,model_version=%+q})"
        "slice_shift_recent_share" $labels.task $labels.model $labels.model_version | query }} Traffic
        has moved to where {{ printf "%q is %q" (label "slice" (first .)) (label "slice_value" (first
        .)) | reReplaceAll `^"([^+]*)[+]([^+]*)" is "([^+]*)[+]([^+]*)"$` `"$1" is "$3" and "$2" is "$4"`
        }}, which was always hard: it is now {{ . | first | value | humanizePercentage }}.{{ end }}{{
        end }}{{ with printf "max by (true_class, predicted_class) (classifier_%s{task=%+q,model=%+q,model_version=%+q,slice=%+q,slice_value=%+q})"
        "slice_drift_mistake_info" $labels.task $labels.model $labels.model_version $labels.slice $labels.slice_value
        | query }} Above all, {{ . | first | label "true_class" | printf "%q" }} is mistaken for {{ .
        | first | label "predicted_class" | printf "%q" }}.{{ end }}{{ with printf "max by () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q})"
        "label_coverage" $labels.task $labels.model $labels.model_version (or $labels.window "5m") | query
        }} Label coverage: {{ . | first | value | humanizePercentage }}.{{ end }}{{ with printf "max by
        () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q}) >= 0.01" "implied_share" $labels.task
        $labels.model $labels.model_version (or $labels.window "5m") | query }} {{ . | first | value |
        humanizePercentage }} of the pairs have no label of their own, but the implied one.{{ end }}{{
        with printf "max by () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q})" "label_delay_median_seconds"
        $labels.task $labels.model $labels.model_version (or $labels.window "5m") | query }} Median label
        delay: {{ . | first | value | humanizeDuration }}.{{ end }}{{ with printf "max by () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q})"
        "plain_accuracy" $labels.task $labels.model $labels.model_version (or $labels.window "5m") | query
        }} The scores are corrected for label delay. The plain accuracy is {{ . | first | value | printf
        "%.3f" }}.{{ end }}{{ range query "max by (stream) (sum without (reason) (increase(classifier_monitor_rejected_events_total{task=\"default\"}[1h]))
        / (increase(classifier_monitor_events_total{task=\"default\"}[1h]) - increase(classifier_monitor_excluded_events_total{task=\"default\"}[1h])))
        >= 0.01" | sortByLabel "stream" }} The scores leave out {{ .Value | humanizePercentage }} of the
        task''s {{ .Labels.stream }} of the last hour, which were rejected.{{ end }}'
      runbook_url: docs/runbook.md#classifierbalancedaccuracylow
      page_url: http://127.0.0.1:8464/?task={{ $labels.task | urlquery }}{{ range $name, $value := $labels
        }}{{ if match "^(model|model_version|class|slice|slice_value|window)$" $name }}&{{ $name }}={{
        $value | urlquery }}{{ end }}{{ end }}
  - alert: ClassifierMacroF1Low
    expr: |-
      max by (namespace, task, model, model_version, window) (
        classifier_macro_f1{task="default", window="5m"}
        and classifier_macro_f1_upper{task="default", window="5m"} < 0.8
        and ignoring (beta) classifier_pairs{task="default", window="5m"} >= 200
        and on (job, instance, task) (classifier_monitor_caught_up{task="default"} == 1
          or time() - classifier_monitor_progress_timestamp_seconds{task="default"} < 300)
      )
    for: 1m
    keep_firing_for: 4m
    labels:
      severity: critical
      task: default
    annotations:
      summary: A model's macro-F1 is under its objective.
      description: 'The macro-F1 of {{ $labels.model | printf "%q" }} version {{ $labels.model_version
        | printf "%q" }} (task {{ $labels.task }}) is {{ $value | printf "%.3f" }} in the window 5m, and
        its whole 95 % interval is under 0.8.{{ if not $labels.input }}{{ with printf "max by (input,
        reason) (classifier_%s{task=%+q,model=%+q,model_version=%+q})" "input_alarm" $labels.task $labels.model
        $labels.model_version | query }} The input {{ . | first | label "input" | printf "%q" }} is broken:
        {{ . | first | label "reason" | printf "%q" }}.{{ end }}{{ end }}{{ if not $labels.slice }}{{
        with printf "max by (slice, slice_value) (classifier_%s{task=%+q,model=%+q,model_version=%+q})"
        "slice_drift_active" $labels.task $labels.model $labels.model_version | query }} It has fallen
        where {{ printf "%q is %q" (label "slice" (first .)) (label "slice_value" (first .)) | reReplaceAll
        `^"([^+]*)[+]([^+]*)" is "([^+]*)[+]([^+]*)"$` `"$1" is "$3" and "$2" is "$4"` }}.{{ end }}{{
        with printf "max by (slice, slice_value) (classifier_%s{task=%+q,model=%+q,model_version=%+q})"
        "slice_shift_recent_share" $labels.task $labels.model $labels.model_version | query }} Traffic
        has moved to where {{ printf "%q is %q" (label "slice" (first .)) (label "slice_value" (first
        .)) | reReplaceAll `^"([^+]*)[+]([^+]*)" is "([^+]*)[+]([^+]*)"$` `"$1" is "$3" and "$2" is "$4"`
        }}, which was always hard: it is now {{ . | first | value | humanizePercentage }}.{{ end }}{{
        end }}{{ with printf "max by (true_class, predicted_class) (classifier_%s{task=%+q,model=%+q,model_version=%+q,slice=%+q,slice_value=%+q})"
        "slice_drift_mistake_info" $labels.task $labels.model $labels.model_version $labels.slice $labels.slice_value
        | query }} Above all, {{ . | first | label "true_class" | printf "%q" }} is mistaken for {{ .
        | first | label "predicted_class" | printf "%q" }}.{{ end }}{{ with printf "max by () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q})"
        "label_coverage" $labels.task $labels.model $labels.model_version (or $labels.window "5m") | query
        }} Label coverage: {{ . | first | value | humanizePercentage }}.{{ end }}{{ with printf "max by
        () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q}) >= 0.01" "implied_share" $labels.task
        $labels.model $labels.model_version (or $labels.window "5m") | query }} {{ . | first | value |
        humanizePercentage }} of the pairs have no label of their own, but the implied one.{{ end }}{{
        with printf "max by () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q})" "label_delay_median_seconds"
        $labels.task $labels.model $labels.model_version (or $labels.window "5m") | query }} Median label
        delay: {{ . | first | value | humanizeDuration }}.{{ end }}{{ with printf "max by () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q})"
        "plain_accuracy" $labels.task $labels.model $labels.model_version (or $labels.window "5m") | query
        }} The scores are corrected for label delay. The plain accuracy is {{ . | first | value | printf
        "%.3f" }}.{{ end }}{{ range query "max by (stream) (sum without (reason) (increase(classifier_monitor_rejected_events_total{task=\"default\"}[1h]))
        / (increase(classifier_monitor_events_total{task=\"default\"}[1h]) - increase(classifier_monitor_excluded_events_total{task=\"default\"}[1h])))
        >= 0.01" | sortByLabel "stream" }} The scores leave out {{ .Value | humanizePercentage }} of the
        task''s {{ .Labels.stream }} of the last hour, which were rejected.{{ end }}'
      runbook_url: docs/runbook.md#classifiermacrof1low
      page_url: http://127.0.0.1:8464/?task={{ $labels.task | urlquery }}{{ range $name, $value := $labels
        }}{{ if match "^(model|model_version|class|slice|slice_value|window)$" $name }}&{{ $name }}={{
        $value | urlquery }}{{ end }}{{ end }}
  - alert: ClassifierMacroFBetaLow
    expr: |-
      max by (namespace, task, model, model_version, window, beta) (
        classifier_macro_fbeta{task="default", window="5m"}
        and classifier_macro_fbeta_upper{task="default", window="5m"} < 0.8
        and ignoring (beta) classifier_pairs{task="default", window="5m"} >= 200
        and on (job, instance, task) (classifier_monitor_caught_up{task="default"} == 1
          or time() - classifier_monitor_progress_timestamp_seconds{task="default"} < 300)
      )
    for: 1m
    keep_firing_for: 4m
    labels:
      severity: critical
      task: default
    annotations:
      summary: A model's macro-F-beta is under its objective.
      description: 'The macro-F{{ $labels.beta }} of {{ $labels.model | printf "%q" }} version {{ $labels.model_version
        | printf "%q" }} (task {{ $labels.task }}) is {{ $value | printf "%.3f" }} in the window 5m, and
        its whole 95 % interval is under 0.8.{{ if not $labels.input }}{{ with printf "max by (input,
        reason) (classifier_%s{task=%+q,model=%+q,model_version=%+q})" "input_alarm" $labels.task $labels.model
        $labels.model_version | query }} The input {{ . | first | label "input" | printf "%q" }} is broken:
        {{ . | first | label "reason" | printf "%q" }}.{{ end }}{{ end }}{{ if not $labels.slice }}{{
        with printf "max by (slice, slice_value) (classifier_%s{task=%+q,model=%+q,model_version=%+q})"
        "slice_drift_active" $labels.task $labels.model $labels.model_version | query }} It has fallen
        where {{ printf "%q is %q" (label "slice" (first .)) (label "slice_value" (first .)) | reReplaceAll
        `^"([^+]*)[+]([^+]*)" is "([^+]*)[+]([^+]*)"$` `"$1" is "$3" and "$2" is "$4"` }}.{{ end }}{{
        with printf "max by (slice, slice_value) (classifier_%s{task=%+q,model=%+q,model_version=%+q})"
        "slice_shift_recent_share" $labels.task $labels.model $labels.model_version | query }} Traffic
        has moved to where {{ printf "%q is %q" (label "slice" (first .)) (label "slice_value" (first
        .)) | reReplaceAll `^"([^+]*)[+]([^+]*)" is "([^+]*)[+]([^+]*)"$` `"$1" is "$3" and "$2" is "$4"`
        }}, which was always hard: it is now {{ . | first | value | humanizePercentage }}.{{ end }}{{
        end }}{{ with printf "max by (true_class, predicted_class) (classifier_%s{task=%+q,model=%+q,model_version=%+q,slice=%+q,slice_value=%+q})"
        "slice_drift_mistake_info" $labels.task $labels.model $labels.model_version $labels.slice $labels.slice_value
        | query }} Above all, {{ . | first | label "true_class" | printf "%q" }} is mistaken for {{ .
        | first | label "predicted_class" | printf "%q" }}.{{ end }}{{ with printf "max by () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q})"
        "label_coverage" $labels.task $labels.model $labels.model_version (or $labels.window "5m") | query
        }} Label coverage: {{ . | first | value | humanizePercentage }}.{{ end }}{{ with printf "max by
        () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q}) >= 0.01" "implied_share" $labels.task
        $labels.model $labels.model_version (or $labels.window "5m") | query }} {{ . | first | value |
        humanizePercentage }} of the pairs have no label of their own, but the implied one.{{ end }}{{
        with printf "max by () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q})" "label_delay_median_seconds"
        $labels.task $labels.model $labels.model_version (or $labels.window "5m") | query }} Median label
        delay: {{ . | first | value | humanizeDuration }}.{{ end }}{{ with printf "max by () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q})"
        "plain_accuracy" $labels.task $labels.model $labels.model_version (or $labels.window "5m") | query
        }} The scores are corrected for label delay. The plain accuracy is {{ . | first | value | printf
        "%.3f" }}.{{ end }}{{ range query "max by (stream) (sum without (reason) (increase(classifier_monitor_rejected_events_total{task=\"default\"}[1h]))
        / (increase(classifier_monitor_events_total{task=\"default\"}[1h]) - increase(classifier_monitor_excluded_events_total{task=\"default\"}[1h])))
        >= 0.01" | sortByLabel "stream" }} The scores leave out {{ .Value | humanizePercentage }} of the
        task''s {{ .Labels.stream }} of the last hour, which were rejected.{{ end }}'
      runbook_url: docs/runbook.md#classifiermacrofbetalow
      page_url: http://127.0.0.1:8464/?task={{ $labels.task | urlquery }}{{ range $name, $value := $labels
        }}{{ if match "^(model|model_version|class|slice|slice_value|window)$" $name }}&{{ $name }}={{
        $value | urlquery }}{{ end }}{{ end }}
  - alert: ClassifierEstimateLow
    expr: |-
      max by (namespace, task, model, model_version, window, score, beta) (
        (label_replace(classifier_estimated_accuracy{task="default", window="5m"} < 0.9, "score", "accuracy", "", "")
          or label_replace(classifier_estimated_balanced_accuracy{task="default", window="5m"} < 0.8, "score", "balanced_accuracy", "", "")
          or label_replace(classifier_estimated_macro_f1{task="default", window="5m"} < 0.8, "score", "macro_f1", "", "")
          or label_replace(classifier_estimated_macro_fbeta{task="default", window="5m"} < 0.8, "score", "macro_fbeta", "", ""))
        and ignoring (score, beta) classifier_scored_predictions{task="default", window="5m"} >= 200
        and on (job, instance, task) (classifier_monitor_caught_up{task="default"} == 1
          or time() - classifier_monitor_progress_timestamp_seconds{task="default"} < 300)
      )
    for: 1m
    keep_firing_for: 4m
    labels:
      severity: warning
      task: default
    annotations:
      summary: A model's probabilities say that it will miss an objective.
      description: The {{ $labels.score }} of {{ $labels.model | printf "%q" }} version {{ $labels.model_version
        | printf "%q" }} (task {{ $labels.task }}) is estimated at {{ $value | printf "%.3f" }} for the
        predictions of the window 5m, which is under its objective.{{ with printf "max by () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q,beta=%+q})"
        (printf "estimated_%s_error" $labels.score) $labels.task $labels.model $labels.model_version $labels.window
        $labels.beta | query }} The estimate was recently off by {{ . | first | value | printf "%.3f"
        }}.{{ end }}{{ with printf "max by () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q})
        >= 0.01" "implied_share" $labels.task $labels.model $labels.model_version (or $labels.window "5m")
        | query }} {{ . | first | value | humanizePercentage }} of the pairs have no label of their own,
        but the implied one.{{ end }}{{ range query "max by (stream) (sum without (reason) (increase(classifier_monitor_rejected_events_total{task=\"default\"}[1h]))
        / (increase(classifier_monitor_events_total{task=\"default\"}[1h]) - increase(classifier_monitor_excluded_events_total{task=\"default\"}[1h])))
        >= 0.01" | sortByLabel "stream" }} The scores leave out {{ .Value | humanizePercentage }} of the
        task's {{ .Labels.stream }} of the last hour, which were rejected.{{ end }}
      runbook_url: docs/runbook.md#classifierestimatelow
      page_url: http://127.0.0.1:8464/?task={{ $labels.task | urlquery }}{{ range $name, $value := $labels
        }}{{ if match "^(model|model_version|class|slice|slice_value|window)$" $name }}&{{ $name }}={{
        $value | urlquery }}{{ end }}{{ end }}
  - alert: ClassifierScoresInDoubt
    expr: |-
      max by (namespace, task, model, model_version, class, slice, slice_value, input, stream, window, score, beta) (
        classifier_finding{task="default", code=~"stray_classes|no_valid_answer|classes_mixed_up|no_shared_class|classes_look_alike|labels_echo|scores_sorted|scores_invalid|score_not_own|invalid_unweighted|class_misspelled"}
        and on (job, instance, task) (classifier_monitor_caught_up{task="default"} == 1
          or time() - classifier_monitor_progress_timestamp_seconds{task="default"} < 300)
      )
    for: 15m
    keep_firing_for: 4m
    labels:
      severity: warning
      task: default
    annotations:
      summary: A model's events seem to be misread.
      description: '{{ if $labels.model }}{{ $labels.model | printf "%q" }} version {{ $labels.model_version
        | printf "%q" }} (task {{ $labels.task }}){{ else }}Task {{ $labels.task }}{{ end }}{{ if $labels.class
        }}, class {{ $labels.class | printf "%q" }}{{ end }}{{ if $labels.input }}, input {{ $labels.input
        | printf "%q" }}{{ end }}{{ if $labels.slice }}, where {{ printf "%q is %q" $labels.slice $labels.slice_value
        | reReplaceAll `^"([^+]*)[+]([^+]*)" is "([^+]*)[+]([^+]*)"$` `"$1" is "$3" and "$2" is "$4"`
        }}{{ end }}{{ with $labels.stream }}, {{ . }}{{ end }}{{ with $labels.score }}, {{ . }}{{ end
        }}{{ with $labels.window }}, window {{ . }}{{ end }}: A model''s events seem to be misread.{{
        range printf "max by (code) (classifier_%s{task=%+q,model=%+q,model_version=%+q,code=~%+q,class=%+q,slice=%+q,slice_value=%+q,input=%+q,stream=%+q,window=%+q,score=%+q,beta=%+q})"
        "finding" $labels.task $labels.model $labels.model_version "stray_classes|no_valid_answer|classes_mixed_up|no_shared_class|classes_look_alike|labels_echo|scores_sorted|scores_invalid|score_not_own|invalid_unweighted|class_misspelled"
        $labels.class $labels.slice $labels.slice_value $labels.input $labels.stream $labels.window $labels.score
        $labels.beta | query | sortByLabel "code" }} Finding: {{ .Labels.code }}.{{ end }}{{ range printf
        "round(max by (figure) (classifier_%s{task=%+q,model=%+q,model_version=%+q,code=~%+q,class=%+q,slice=%+q,slice_value=%+q,input=%+q,stream=%+q,window=%+q,score=%+q,beta=%+q}),
        0.001)" "finding_figure" $labels.task $labels.model $labels.model_version "stray_classes|no_valid_answer|classes_mixed_up|no_shared_class|classes_look_alike|labels_echo|scores_sorted|scores_invalid|score_not_own|invalid_unweighted|class_misspelled"
        $labels.class $labels.slice $labels.slice_value $labels.input $labels.stream $labels.window $labels.score
        $labels.beta | query | sortByLabel "figure" }} {{ .Labels.figure | reReplaceAll "_" " " | title
        }}: {{ .Value }}.{{ end }}{{ with printf "floor(min(classifier_%s{task=%+q,model=%+q,model_version=%+q,code=~%+q,class=%+q,slice=%+q,slice_value=%+q,input=%+q,stream=%+q,window=%+q,score=%+q,beta=%+q}))"
        "finding_start_timestamp_seconds" $labels.task $labels.model $labels.model_version "stray_classes|no_valid_answer|classes_mixed_up|no_shared_class|classes_look_alike|labels_echo|scores_sorted|scores_invalid|score_not_own|invalid_unweighted|class_misspelled"
        $labels.class $labels.slice $labels.slice_value $labels.input $labels.stream $labels.window $labels.score
        $labels.beta | query }} It began at {{ . | first | value | humanizeTimestamp }}.{{ end }}{{ with
        printf "max by () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q}) >= 0.01" "implied_share"
        $labels.task $labels.model $labels.model_version (or $labels.window "5m") | query }} {{ . | first
        | value | humanizePercentage }} of the pairs have no label of their own, but the implied one.{{
        end }}{{ range query "max by (stream) (sum without (reason) (increase(classifier_monitor_rejected_events_total{task=\"default\"}[1h]))
        / (increase(classifier_monitor_events_total{task=\"default\"}[1h]) - increase(classifier_monitor_excluded_events_total{task=\"default\"}[1h])))
        >= 0.01" | sortByLabel "stream" }} The scores leave out {{ .Value | humanizePercentage }} of the
        task''s {{ .Labels.stream }} of the last hour, which were rejected.{{ end }}'
      runbook_url: docs/runbook.md#classifierscoresindoubt
      page_url: http://127.0.0.1:8464/?task={{ $labels.task | urlquery }}{{ range $name, $value := $labels
        }}{{ if match "^(model|model_version|class|slice|slice_value|window)$" $name }}&{{ $name }}={{
        $value | urlquery }}{{ end }}{{ end }}
  - alert: ClassifierInputHarmful
    expr: |-
      max by (namespace, task, model, model_version, class, slice, slice_value, input, stream, window, score, beta) (
        classifier_finding{task="default", code=~"harmful_input"}
        and on (job, instance, task) (classifier_monitor_caught_up{task="default"} == 1
          or time() - classifier_monitor_progress_timestamp_seconds{task="default"} < 300)
      )
    for: 1m
    keep_firing_for: 4m
    labels:
      severity: critical
      task: default
    annotations:
      summary: An input has broken, and the predictions changed with it.
      description: '{{ if $labels.model }}{{ $labels.model | printf "%q" }} version {{ $labels.model_version
        | printf "%q" }} (task {{ $labels.task }}){{ else }}Task {{ $labels.task }}{{ end }}{{ if $labels.class
        }}, class {{ $labels.class | printf "%q" }}{{ end }}{{ if $labels.input }}, input {{ $labels.input
        | printf "%q" }}{{ end }}{{ if $labels.slice }}, where {{ printf "%q is %q" $labels.slice $labels.slice_value
        | reReplaceAll `^"([^+]*)[+]([^+]*)" is "([^+]*)[+]([^+]*)"$` `"$1" is "$3" and "$2" is "$4"`
        }}{{ end }}{{ with $labels.stream }}, {{ . }}{{ end }}{{ with $labels.score }}, {{ . }}{{ end
        }}{{ with $labels.window }}, window {{ . }}{{ end }}: An input has broken, and the predictions
        changed with it.{{ range printf "round(max by (figure) (classifier_%s{task=%+q,model=%+q,model_version=%+q,code=~%+q,class=%+q,slice=%+q,slice_value=%+q,input=%+q,stream=%+q,window=%+q,score=%+q,beta=%+q}),
        0.001)" "finding_figure" $labels.task $labels.model $labels.model_version "harmful_input" $labels.class
        $labels.slice $labels.slice_value $labels.input $labels.stream $labels.window $labels.score $labels.beta
        | query | sortByLabel "figure" }} {{ .Labels.figure | reReplaceAll "_" " " | title }}: {{ .Value
        }}.{{ end }}{{ with printf "floor(min(classifier_%s{task=%+q,model=%+q,model_version=%+q,code=~%+q,class=%+q,slice=%+q,slice_value=%+q,input=%+q,stream=%+q,window=%+q,score=%+q,beta=%+q}))"
        "finding_start_timestamp_seconds" $labels.task $labels.model $labels.model_version "harmful_input"
        $labels.class $labels.slice $labels.slice_value $labels.input $labels.stream $labels.window $labels.score
        $labels.beta | query }} It began at {{ . | first | value | humanizeTimestamp }}.{{ end }}{{ if
        not $labels.input }}{{ with printf "max by (input, reason) (classifier_%s{task=%+q,model=%+q,model_version=%+q})"
        "input_alarm" $labels.task $labels.model $labels.model_version | query }} The input {{ . | first
        | label "input" | printf "%q" }} is broken: {{ . | first | label "reason" | printf "%q" }}.{{
        end }}{{ end }}{{ if not $labels.slice }}{{ with printf "max by (slice, slice_value) (classifier_%s{task=%+q,model=%+q,model_version=%+q})"
        "slice_drift_active" $labels.task $labels.model $labels.model_version | query }} It has fallen
        where {{ printf "%q is %q" (label "slice" (first .)) (label "slice_value" (first .)) | reReplaceAll
        `^"([^+]*)[+]([^+]*)" is "([^+]*)[+]([^+]*)"$` `"$1" is "$3" and "$2" is "$4"` }}.{{ end }}{{
        with printf "max by (slice, slice_value) (classifier_%s{task=%+q,model=%+q,model_version=%+q})"
        "slice_shift_recent_share" $labels.task $labels.model $labels.model_version | query }} Traffic
        has moved to where {{ printf "%q is %q" (label "slice" (first .)) (label "slice_value" (first
        .)) | reReplaceAll `^"([^+]*)[+]([^+]*)" is "([^+]*)[+]([^+]*)"$` `"$1" is "$3" and "$2" is "$4"`
        }}, which was always hard: it is now {{ . | first | value | humanizePercentage }}.{{ end }}{{
        end }}{{ with printf "max by (true_class, predicted_class) (classifier_%s{task=%+q,model=%+q,model_version=%+q,slice=%+q,slice_value=%+q})"
        "slice_drift_mistake_info" $labels.task $labels.model $labels.model_version $labels.slice $labels.slice_value
        | query }} Above all, {{ . | first | label "true_class" | printf "%q" }} is mistaken for {{ .
        | first | label "predicted_class" | printf "%q" }}.{{ end }}{{ with printf "max by () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q})"
        "label_coverage" $labels.task $labels.model $labels.model_version (or $labels.window "5m") | query
        }} Label coverage: {{ . | first | value | humanizePercentage }}.{{ end }}{{ with printf "max by
        () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q}) >= 0.01" "implied_share" $labels.task
        $labels.model $labels.model_version (or $labels.window "5m") | query }} {{ . | first | value |
        humanizePercentage }} of the pairs have no label of their own, but the implied one.{{ end }}{{
        with printf "max by () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q})" "label_delay_median_seconds"
        $labels.task $labels.model $labels.model_version (or $labels.window "5m") | query }} Median label
        delay: {{ . | first | value | humanizeDuration }}.{{ end }}{{ with printf "max by () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q})"
        "plain_accuracy" $labels.task $labels.model $labels.model_version (or $labels.window "5m") | query
        }} The scores are corrected for label delay. The plain accuracy is {{ . | first | value | printf
        "%.3f" }}.{{ end }}{{ range query "max by (stream) (sum without (reason) (increase(classifier_monitor_rejected_events_total{task=\"default\"}[1h]))
        / (increase(classifier_monitor_events_total{task=\"default\"}[1h]) - increase(classifier_monitor_excluded_events_total{task=\"default\"}[1h])))
        >= 0.01" | sortByLabel "stream" }} The scores leave out {{ .Value | humanizePercentage }} of the
        task''s {{ .Labels.stream }} of the last hour, which were rejected.{{ end }}'
      runbook_url: docs/runbook.md#classifierinputharmful
      page_url: http://127.0.0.1:8464/?task={{ $labels.task | urlquery }}{{ range $name, $value := $labels
        }}{{ if match "^(model|model_version|class|slice|slice_value|window)$" $name }}&{{ $name }}={{
        $value | urlquery }}{{ end }}{{ end }}
  - alert: ClassifierInputBroken
    expr: |-
      max by (namespace, task, model, model_version, class, slice, slice_value, input, stream, window, score, beta) (
        classifier_finding{task="default", code=~"broken_input"}
        and on (job, instance, task) (classifier_monitor_caught_up{task="default"} == 1
          or time() - classifier_monitor_progress_timestamp_seconds{task="default"} < 300)
      )
    for: 1m
    keep_firing_for: 4m
    labels:
      severity: warning
      task: default
    annotations:
      summary: An input has broken.
      description: '{{ if $labels.model }}{{ $labels.model | printf "%q" }} version {{ $labels.model_version
        | printf "%q" }} (task {{ $labels.task }}){{ else }}Task {{ $labels.task }}{{ end }}{{ if $labels.class
        }}, class {{ $labels.class | printf "%q" }}{{ end }}{{ if $labels.input }}, input {{ $labels.input
        | printf "%q" }}{{ end }}{{ if $labels.slice }}, where {{ printf "%q is %q" $labels.slice $labels.slice_value
        | reReplaceAll `^"([^+]*)[+]([^+]*)" is "([^+]*)[+]([^+]*)"$` `"$1" is "$3" and "$2" is "$4"`
        }}{{ end }}{{ with $labels.stream }}, {{ . }}{{ end }}{{ with $labels.score }}, {{ . }}{{ end
        }}{{ with $labels.window }}, window {{ . }}{{ end }}: An input has broken.{{ range printf "round(max
        by (figure) (classifier_%s{task=%+q,model=%+q,model_version=%+q,code=~%+q,class=%+q,slice=%+q,slice_value=%+q,input=%+q,stream=%+q,window=%+q,score=%+q,beta=%+q}),
        0.001)" "finding_figure" $labels.task $labels.model $labels.model_version "broken_input" $labels.class
        $labels.slice $labels.slice_value $labels.input $labels.stream $labels.window $labels.score $labels.beta
        | query | sortByLabel "figure" }} {{ .Labels.figure | reReplaceAll "_" " " | title }}: {{ .Value
        }}.{{ end }}{{ with printf "floor(min(classifier_%s{task=%+q,model=%+q,model_version=%+q,code=~%+q,class=%+q,slice=%+q,slice_value=%+q,input=%+q,stream=%+q,window=%+q,score=%+q,beta=%+q}))"
        "finding_start_timestamp_seconds" $labels.task $labels.model $labels.model_version "broken_input"
        $labels.class $labels.slice $labels.slice_value $labels.input $labels.stream $labels.window $labels.score
        $labels.beta | query }} It began at {{ . | first | value | humanizeTimestamp }}.{{ end }}{{ with
        printf "max by () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q}) >= 0.01" "implied_share"
        $labels.task $labels.model $labels.model_version (or $labels.window "5m") | query }} {{ . | first
        | value | humanizePercentage }} of the pairs have no label of their own, but the implied one.{{
        end }}{{ range query "max by (stream) (sum without (reason) (increase(classifier_monitor_rejected_events_total{task=\"default\"}[1h]))
        / (increase(classifier_monitor_events_total{task=\"default\"}[1h]) - increase(classifier_monitor_excluded_events_total{task=\"default\"}[1h])))
        >= 0.01" | sortByLabel "stream" }} The scores leave out {{ .Value | humanizePercentage }} of the
        task''s {{ .Labels.stream }} of the last hour, which were rejected.{{ end }}'
      runbook_url: docs/runbook.md#classifierinputbroken
      page_url: http://127.0.0.1:8464/?task={{ $labels.task | urlquery }}{{ range $name, $value := $labels
        }}{{ if match "^(model|model_version|class|slice|slice_value|window)$" $name }}&{{ $name }}={{
        $value | urlquery }}{{ end }}{{ end }}
  - alert: ClassifierSegmentDrift
    expr: |-
      max by (namespace, task, model, model_version, class, slice, slice_value, input, stream, window, score, beta) (
        classifier_finding{task="default", code=~"segment_drift"}
        and on (job, instance, task) (classifier_monitor_caught_up{task="default"} == 1
          or time() - classifier_monitor_progress_timestamp_seconds{task="default"} < 300)
      )
    for: 1m
    keep_firing_for: 4m
    labels:
      severity: critical
      task: default
    annotations:
      summary: A model has become worse in one segment of its traffic.
      description: '{{ if $labels.model }}{{ $labels.model | printf "%q" }} version {{ $labels.model_version
        | printf "%q" }} (task {{ $labels.task }}){{ else }}Task {{ $labels.task }}{{ end }}{{ if $labels.class
        }}, class {{ $labels.class | printf "%q" }}{{ end }}{{ if $labels.input }}, input {{ $labels.input
        | printf "%q" }}{{ end }}{{ if $labels.slice }}, where {{ printf "%q is %q" $labels.slice $labels.slice_value
        | reReplaceAll `^"([^+]*)[+]([^+]*)" is "([^+]*)[+]([^+]*)"$` `"$1" is "$3" and "$2" is "$4"`
        }}{{ end }}{{ with $labels.stream }}, {{ . }}{{ end }}{{ with $labels.score }}, {{ . }}{{ end
        }}{{ with $labels.window }}, window {{ . }}{{ end }}: A model has become worse in one segment
        of its traffic.{{ range printf "round(max by (figure) (classifier_%s{task=%+q,model=%+q,model_version=%+q,code=~%+q,class=%+q,slice=%+q,slice_value=%+q,input=%+q,stream=%+q,window=%+q,score=%+q,beta=%+q}),
        0.001)" "finding_figure" $labels.task $labels.model $labels.model_version "segment_drift" $labels.class
        $labels.slice $labels.slice_value $labels.input $labels.stream $labels.window $labels.score $labels.beta
        | query | sortByLabel "figure" }} {{ .Labels.figure | reReplaceAll "_" " " | title }}: {{ .Value
        }}.{{ end }}{{ with printf "floor(min(classifier_%s{task=%+q,model=%+q,model_version=%+q,code=~%+q,class=%+q,slice=%+q,slice_value=%+q,input=%+q,stream=%+q,window=%+q,score=%+q,beta=%+q}))"
        "finding_start_timestamp_seconds" $labels.task $labels.model $labels.model_version "segment_drift"
        $labels.class $labels.slice $labels.slice_value $labels.input $labels.stream $labels.window $labels.score
        $labels.beta | query }} It began at {{ . | first | value | humanizeTimestamp }}.{{ end }}{{ if
        not $labels.input }}{{ with printf "max by (input, reason) (classifier_%s{task=%+q,model=%+q,model_version=%+q})"
        "input_alarm" $labels.task $labels.model $labels.model_version | query }} The input {{ . | first
        | label "input" | printf "%q" }} is broken: {{ . | first | label "reason" | printf "%q" }}.{{
        end }}{{ end }}{{ if not $labels.slice }}{{ with printf "max by (slice, slice_value) (classifier_%s{task=%+q,model=%+q,model_version=%+q})"
        "slice_drift_active" $labels.task $labels.model $labels.model_version | query }} It has fallen
        where {{ printf "%q is %q" (label "slice" (first .)) (label "slice_value" (first .)) | reReplaceAll
        `^"([^+]*)[+]([^+]*)" is "([^+]*)[+]([^+]*)"$` `"$1" is "$3" and "$2" is "$4"` }}.{{ end }}{{
        with printf "max by (slice, slice_value) (classifier_%s{task=%+q,model=%+q,model_version=%+q})"
        "slice_shift_recent_share" $labels.task $labels.model $labels.model_version | query }} Traffic
        has moved to where {{ printf "%q is %q" (label "slice" (first .)) (label "slice_value" (first
        .)) | reReplaceAll `^"([^+]*)[+]([^+]*)" is "([^+]*)[+]([^+]*)"$` `"$1" is "$3" and "$2" is "$4"`
        }}, which was always hard: it is now {{ . | first | value | humanizePercentage }}.{{ end }}{{
        end }}{{ with printf "max by (true_class, predicted_class) (classifier_%s{task=%+q,model=%+q,model_version=%+q,slice=%+q,slice_value=%+q})"
        "slice_drift_mistake_info" $labels.task $labels.model $labels.model_version $labels.slice $labels.slice_value
        | query }} Above all, {{ . | first | label "true_class" | printf "%q" }} is mistaken for {{ .
        | first | label "predicted_class" | printf "%q" }}.{{ end }}{{ with printf "max by () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q})"
        "label_coverage" $labels.task $labels.model $labels.model_version (or $labels.window "5m") | query
        }} Label coverage: {{ . | first | value | humanizePercentage }}.{{ end }}{{ with printf "max by
        () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q}) >= 0.01" "implied_share" $labels.task
        $labels.model $labels.model_version (or $labels.window "5m") | query }} {{ . | first | value |
        humanizePercentage }} of the pairs have no label of their own, but the implied one.{{ end }}{{
        with printf "max by () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q})" "label_delay_median_seconds"
        $labels.task $labels.model $labels.model_version (or $labels.window "5m") | query }} Median label
        delay: {{ . | first | value | humanizeDuration }}.{{ end }}{{ with printf "max by () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q})"
        "plain_accuracy" $labels.task $labels.model $labels.model_version (or $labels.window "5m") | query
        }} The scores are corrected for label delay. The plain accuracy is {{ . | first | value | printf
        "%.3f" }}.{{ end }}{{ range query "max by (stream) (sum without (reason) (increase(classifier_monitor_rejected_events_total{task=\"default\"}[1h]))
        / (increase(classifier_monitor_events_total{task=\"default\"}[1h]) - increase(classifier_monitor_excluded_events_total{task=\"default\"}[1h])))
        >= 0.01" | sortByLabel "stream" }} The scores leave out {{ .Value | humanizePercentage }} of the
        task''s {{ .Labels.stream }} of the last hour, which were rejected.{{ end }}'
      runbook_url: docs/runbook.md#classifiersegmentdrift
      page_url: http://127.0.0.1:8464/?task={{ $labels.task | urlquery }}{{ range $name, $value := $labels
        }}{{ if match "^(model|model_version|class|slice|slice_value|window)$" $name }}&{{ $name }}={{
        $value | urlquery }}{{ end }}{{ end }}
  - alert: ClassifierQualityDrift
    expr: |-
      max by (namespace, task, model, model_version, class, slice, slice_value, input, stream, window, score, beta) (
        classifier_finding{task="default", code=~"quality_drift"}
        and on (job, instance, task) (classifier_monitor_caught_up{task="default"} == 1
          or time() - classifier_monitor_progress_timestamp_seconds{task="default"} < 300)
      )
    for: 1m
    keep_firing_for: 4m
    labels:
      severity: critical
      task: default
    annotations:
      summary: A model is worse than it was.
      description: '{{ if $labels.model }}{{ $labels.model | printf "%q" }} version {{ $labels.model_version
        | printf "%q" }} (task {{ $labels.task }}){{ else }}Task {{ $labels.task }}{{ end }}{{ if $labels.class
        }}, class {{ $labels.class | printf "%q" }}{{ end }}{{ if $labels.input }}, input {{ $labels.input
        | printf "%q" }}{{ end }}{{ if $labels.slice }}, where {{ printf "%q is %q" $labels.slice $labels.slice_value
        | reReplaceAll `^"([^+]*)[+]([^+]*)" is "([^+]*)[+]([^+]*)"$` `"$1" is "$3" and "$2" is "$4"`
        }}{{ end }}{{ with $labels.stream }}, {{ . }}{{ end }}{{ with $labels.score }}, {{ . }}{{ end
        }}{{ with $labels.window }}, window {{ . }}{{ end }}: A model is worse than it was.{{ range printf
        "round(max by (figure) (classifier_%s{task=%+q,model=%+q,model_version=%+q,code=~%+q,class=%+q,slice=%+q,slice_value=%+q,input=%+q,stream=%+q,window=%+q,score=%+q,beta=%+q}),
        0.001)" "finding_figure" $labels.task $labels.model $labels.model_version "quality_drift" $labels.class
        $labels.slice $labels.slice_value $labels.input $labels.stream $labels.window $labels.score $labels.beta
        | query | sortByLabel "figure" }} {{ .Labels.figure | reReplaceAll "_" " " | title }}: {{ .Value
        }}.{{ end }}{{ with printf "floor(min(classifier_%s{task=%+q,model=%+q,model_version=%+q,code=~%+q,class=%+q,slice=%+q,slice_value=%+q,input=%+q,stream=%+q,window=%+q,score=%+q,beta=%+q}))"
        "finding_start_timestamp_seconds" $labels.task $labels.model $labels.model_version "quality_drift"
        $labels.class $labels.slice $labels.slice_value $labels.input $labels.stream $labels.window $labels.score
        $labels.beta | query }} It began at {{ . | first | value | humanizeTimestamp }}.{{ end }}{{ if
        not $labels.input }}{{ with printf "max by (input, reason) (classifier_%s{task=%+q,model=%+q,model_version=%+q})"
        "input_alarm" $labels.task $labels.model $labels.model_version | query }} The input {{ . | first
        | label "input" | printf "%q" }} is broken: {{ . | first | label "reason" | printf "%q" }}.{{
        end }}{{ end }}{{ if not $labels.slice }}{{ with printf "max by (slice, slice_value) (classifier_%s{task=%+q,model=%+q,model_version=%+q})"
        "slice_drift_active" $labels.task $labels.model $labels.model_version | query }} It has fallen
        where {{ printf "%q is %q" (label "slice" (first .)) (label "slice_value" (first .)) | reReplaceAll
        `^"([^+]*)[+]([^+]*)" is "([^+]*)[+]([^+]*)"$` `"$1" is "$3" and "$2" is "$4"` }}.{{ end }}{{
        with printf "max by (slice, slice_value) (classifier_%s{task=%+q,model=%+q,model_version=%+q})"
        "slice_shift_recent_share" $labels.task $labels.model $labels.model_version | query }} Traffic
        has moved to where {{ printf "%q is %q" (label "slice" (first .)) (label "slice_value" (first
        .)) | reReplaceAll `^"([^+]*)[+]([^+]*)" is "([^+]*)[+]([^+]*)"$` `"$1" is "$3" and "$2" is "$4"`
        }}, which was always hard: it is now {{ . | first | value | humanizePercentage }}.{{ end }}{{
        end }}{{ with printf "max by (true_class, predicted_class) (classifier_%s{task=%+q,model=%+q,model_version=%+q,slice=%+q,slice_value=%+q})"
        "slice_drift_mistake_info" $labels.task $labels.model $labels.model_version $labels.slice $labels.slice_value
        | query }} Above all, {{ . | first | label "true_class" | printf "%q" }} is mistaken for {{ .
        | first | label "predicted_class" | printf "%q" }}.{{ end }}{{ with printf "max by () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q})"
        "label_coverage" $labels.task $labels.model $labels.model_version (or $labels.window "5m") | query
        }} Label coverage: {{ . | first | value | humanizePercentage }}.{{ end }}{{ with printf "max by
        () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q}) >= 0.01" "implied_share" $labels.task
        $labels.model $labels.model_version (or $labels.window "5m") | query }} {{ . | first | value |
        humanizePercentage }} of the pairs have no label of their own, but the implied one.{{ end }}{{
        with printf "max by () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q})" "label_delay_median_seconds"
        $labels.task $labels.model $labels.model_version (or $labels.window "5m") | query }} Median label
        delay: {{ . | first | value | humanizeDuration }}.{{ end }}{{ with printf "max by () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q})"
        "plain_accuracy" $labels.task $labels.model $labels.model_version (or $labels.window "5m") | query
        }} The scores are corrected for label delay. The plain accuracy is {{ . | first | value | printf
        "%.3f" }}.{{ end }}{{ range query "max by (stream) (sum without (reason) (increase(classifier_monitor_rejected_events_total{task=\"default\"}[1h]))
        / (increase(classifier_monitor_events_total{task=\"default\"}[1h]) - increase(classifier_monitor_excluded_events_total{task=\"default\"}[1h])))
        >= 0.01" | sortByLabel "stream" }} The scores leave out {{ .Value | humanizePercentage }} of the
        task''s {{ .Labels.stream }} of the last hour, which were rejected.{{ end }}'
      runbook_url: docs/runbook.md#classifierqualitydrift
      page_url: http://127.0.0.1:8464/?task={{ $labels.task | urlquery }}{{ range $name, $value := $labels
        }}{{ if match "^(model|model_version|class|slice|slice_value|window)$" $name }}&{{ $name }}={{
        $value | urlquery }}{{ end }}{{ end }}
  - alert: ClassifierClassMixShift
    expr: |-
      max by (namespace, task, model, model_version, class, slice, slice_value, input, stream, window, score, beta) (
        classifier_finding{task="default", code=~"class_mix_shift"}
        and on (job, instance, task) (classifier_monitor_caught_up{task="default"} == 1
          or time() - classifier_monitor_progress_timestamp_seconds{task="default"} < 300)
      )
    for: 1m
    keep_firing_for: 4m
    labels:
      severity: info
      task: default
    annotations:
      summary: The shares of the true classes have moved.
      description: '{{ if $labels.model }}{{ $labels.model | printf "%q" }} version {{ $labels.model_version
        | printf "%q" }} (task {{ $labels.task }}){{ else }}Task {{ $labels.task }}{{ end }}{{ if $labels.class
        }}, class {{ $labels.class | printf "%q" }}{{ end }}{{ if $labels.input }}, input {{ $labels.input
        | printf "%q" }}{{ end }}{{ if $labels.slice }}, where {{ printf "%q is %q" $labels.slice $labels.slice_value
        | reReplaceAll `^"([^+]*)[+]([^+]*)" is "([^+]*)[+]([^+]*)"$` `"$1" is "$3" and "$2" is "$4"`
        }}{{ end }}{{ with $labels.stream }}, {{ . }}{{ end }}{{ with $labels.score }}, {{ . }}{{ end
        }}{{ with $labels.window }}, window {{ . }}{{ end }}: The shares of the true classes have moved.{{
        range printf "round(max by (figure) (classifier_%s{task=%+q,model=%+q,model_version=%+q,code=~%+q,class=%+q,slice=%+q,slice_value=%+q,input=%+q,stream=%+q,window=%+q,score=%+q,beta=%+q}),
        0.001)" "finding_figure" $labels.task $labels.model $labels.model_version "class_mix_shift" $labels.class
        $labels.slice $labels.slice_value $labels.input $labels.stream $labels.window $labels.score $labels.beta
        | query | sortByLabel "figure" }} {{ .Labels.figure | reReplaceAll "_" " " | title }}: {{ .Value
        }}.{{ end }}{{ with printf "floor(min(classifier_%s{task=%+q,model=%+q,model_version=%+q,code=~%+q,class=%+q,slice=%+q,slice_value=%+q,input=%+q,stream=%+q,window=%+q,score=%+q,beta=%+q}))"
        "finding_start_timestamp_seconds" $labels.task $labels.model $labels.model_version "class_mix_shift"
        $labels.class $labels.slice $labels.slice_value $labels.input $labels.stream $labels.window $labels.score
        $labels.beta | query }} It began at {{ . | first | value | humanizeTimestamp }}.{{ end }}'
      runbook_url: docs/runbook.md#classifierclassmixshift
      page_url: http://127.0.0.1:8464/?task={{ $labels.task | urlquery }}{{ range $name, $value := $labels
        }}{{ if match "^(model|model_version|class|slice|slice_value|window)$" $name }}&{{ $name }}={{
        $value | urlquery }}{{ end }}{{ end }}
  - alert: ClassifierPredictionMixShift
    expr: |-
      max by (namespace, task, model, model_version, class, slice, slice_value, input, stream, window, score, beta) (
        classifier_finding{task="default", code=~"prediction_mix_shift"}
        and on (job, instance, task) (classifier_monitor_caught_up{task="default"} == 1
          or time() - classifier_monitor_progress_timestamp_seconds{task="default"} < 300)
      )
    for: 1m
    keep_firing_for: 4m
    labels:
      severity: info
      task: default
    annotations:
      summary: The shares of the predicted classes have moved.
      description: '{{ if $labels.model }}{{ $labels.model | printf "%q" }} version {{ $labels.model_version
        | printf "%q" }} (task {{ $labels.task }}){{ else }}Task {{ $labels.task }}{{ end }}{{ if $labels.class
        }}, class {{ $labels.class | printf "%q" }}{{ end }}{{ if $labels.input }}, input {{ $labels.input
        | printf "%q" }}{{ end }}{{ if $labels.slice }}, where {{ printf "%q is %q" $labels.slice $labels.slice_value
        | reReplaceAll `^"([^+]*)[+]([^+]*)" is "([^+]*)[+]([^+]*)"$` `"$1" is "$3" and "$2" is "$4"`
        }}{{ end }}{{ with $labels.stream }}, {{ . }}{{ end }}{{ with $labels.score }}, {{ . }}{{ end
        }}{{ with $labels.window }}, window {{ . }}{{ end }}: The shares of the predicted classes have
        moved.{{ range printf "round(max by (figure) (classifier_%s{task=%+q,model=%+q,model_version=%+q,code=~%+q,class=%+q,slice=%+q,slice_value=%+q,input=%+q,stream=%+q,window=%+q,score=%+q,beta=%+q}),
        0.001)" "finding_figure" $labels.task $labels.model $labels.model_version "prediction_mix_shift"
        $labels.class $labels.slice $labels.slice_value $labels.input $labels.stream $labels.window $labels.score
        $labels.beta | query | sortByLabel "figure" }} {{ .Labels.figure | reReplaceAll "_" " " | title
        }}: {{ .Value }}.{{ end }}{{ with printf "floor(min(classifier_%s{task=%+q,model=%+q,model_version=%+q,code=~%+q,class=%+q,slice=%+q,slice_value=%+q,input=%+q,stream=%+q,window=%+q,score=%+q,beta=%+q}))"
        "finding_start_timestamp_seconds" $labels.task $labels.model $labels.model_version "prediction_mix_shift"
        $labels.class $labels.slice $labels.slice_value $labels.input $labels.stream $labels.window $labels.score
        $labels.beta | query }} It began at {{ . | first | value | humanizeTimestamp }}.{{ end }}'
      runbook_url: docs/runbook.md#classifierpredictionmixshift
      page_url: http://127.0.0.1:8464/?task={{ $labels.task | urlquery }}{{ range $name, $value := $labels
        }}{{ if match "^(model|model_version|class|slice|slice_value|window)$" $name }}&{{ $name }}={{
        $value | urlquery }}{{ end }}{{ end }}
  - alert: ClassifierObjectiveMissedOverTime
    expr: |-
      max by (namespace, task, model, model_version, class, slice, slice_value, input, stream, window, score, beta) (
        classifier_finding{task="default", code=~"objective_missed_over_time"}
        and on (job, instance, task) (classifier_monitor_caught_up{task="default"} == 1
          or time() - classifier_monitor_progress_timestamp_seconds{task="default"} < 300)
      )
    for: 1m
    keep_firing_for: 4m
    labels:
      severity: critical
      task: default
    annotations:
      summary: A model misses an objective over time.
      description: '{{ if $labels.model }}{{ $labels.model | printf "%q" }} version {{ $labels.model_version
        | printf "%q" }} (task {{ $labels.task }}){{ else }}Task {{ $labels.task }}{{ end }}{{ if $labels.class
        }}, class {{ $labels.class | printf "%q" }}{{ end }}{{ if $labels.input }}, input {{ $labels.input
        | printf "%q" }}{{ end }}{{ if $labels.slice }}, where {{ printf "%q is %q" $labels.slice $labels.slice_value
        | reReplaceAll `^"([^+]*)[+]([^+]*)" is "([^+]*)[+]([^+]*)"$` `"$1" is "$3" and "$2" is "$4"`
        }}{{ end }}{{ with $labels.stream }}, {{ . }}{{ end }}{{ with $labels.score }}, {{ . }}{{ end
        }}{{ with $labels.window }}, window {{ . }}{{ end }}: A model misses an objective over time.{{
        range printf "round(max by (figure) (classifier_%s{task=%+q,model=%+q,model_version=%+q,code=~%+q,class=%+q,slice=%+q,slice_value=%+q,input=%+q,stream=%+q,window=%+q,score=%+q,beta=%+q}),
        0.001)" "finding_figure" $labels.task $labels.model $labels.model_version "objective_missed_over_time"
        $labels.class $labels.slice $labels.slice_value $labels.input $labels.stream $labels.window $labels.score
        $labels.beta | query | sortByLabel "figure" }} {{ .Labels.figure | reReplaceAll "_" " " | title
        }}: {{ .Value }}.{{ end }}{{ with printf "floor(min(classifier_%s{task=%+q,model=%+q,model_version=%+q,code=~%+q,class=%+q,slice=%+q,slice_value=%+q,input=%+q,stream=%+q,window=%+q,score=%+q,beta=%+q}))"
        "finding_start_timestamp_seconds" $labels.task $labels.model $labels.model_version "objective_missed_over_time"
        $labels.class $labels.slice $labels.slice_value $labels.input $labels.stream $labels.window $labels.score
        $labels.beta | query }} It began at {{ . | first | value | humanizeTimestamp }}.{{ end }}{{ if
        not $labels.input }}{{ with printf "max by (input, reason) (classifier_%s{task=%+q,model=%+q,model_version=%+q})"
        "input_alarm" $labels.task $labels.model $labels.model_version | query }} The input {{ . | first
        | label "input" | printf "%q" }} is broken: {{ . | first | label "reason" | printf "%q" }}.{{
        end }}{{ end }}{{ if not $labels.slice }}{{ with printf "max by (slice, slice_value) (classifier_%s{task=%+q,model=%+q,model_version=%+q})"
        "slice_drift_active" $labels.task $labels.model $labels.model_version | query }} It has fallen
        where {{ printf "%q is %q" (label "slice" (first .)) (label "slice_value" (first .)) | reReplaceAll
        `^"([^+]*)[+]([^+]*)" is "([^+]*)[+]([^+]*)"$` `"$1" is "$3" and "$2" is "$4"` }}.{{ end }}{{
        with printf "max by (slice, slice_value) (classifier_%s{task=%+q,model=%+q,model_version=%+q})"
        "slice_shift_recent_share" $labels.task $labels.model $labels.model_version | query }} Traffic
        has moved to where {{ printf "%q is %q" (label "slice" (first .)) (label "slice_value" (first
        .)) | reReplaceAll `^"([^+]*)[+]([^+]*)" is "([^+]*)[+]([^+]*)"$` `"$1" is "$3" and "$2" is "$4"`
        }}, which was always hard: it is now {{ . | first | value | humanizePercentage }}.{{ end }}{{
        end }}{{ with printf "max by (true_class, predicted_class) (classifier_%s{task=%+q,model=%+q,model_version=%+q,slice=%+q,slice_value=%+q})"
        "slice_drift_mistake_info" $labels.task $labels.model $labels.model_version $labels.slice $labels.slice_value
        | query }} Above all, {{ . | first | label "true_class" | printf "%q" }} is mistaken for {{ .
        | first | label "predicted_class" | printf "%q" }}.{{ end }}{{ with printf "max by () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q})"
        "label_coverage" $labels.task $labels.model $labels.model_version (or $labels.window "5m") | query
        }} Label coverage: {{ . | first | value | humanizePercentage }}.{{ end }}{{ with printf "max by
        () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q}) >= 0.01" "implied_share" $labels.task
        $labels.model $labels.model_version (or $labels.window "5m") | query }} {{ . | first | value |
        humanizePercentage }} of the pairs have no label of their own, but the implied one.{{ end }}{{
        with printf "max by () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q})" "label_delay_median_seconds"
        $labels.task $labels.model $labels.model_version (or $labels.window "5m") | query }} Median label
        delay: {{ . | first | value | humanizeDuration }}.{{ end }}{{ with printf "max by () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q})"
        "plain_accuracy" $labels.task $labels.model $labels.model_version (or $labels.window "5m") | query
        }} The scores are corrected for label delay. The plain accuracy is {{ . | first | value | printf
        "%.3f" }}.{{ end }}{{ range query "max by (stream) (sum without (reason) (increase(classifier_monitor_rejected_events_total{task=\"default\"}[1h]))
        / (increase(classifier_monitor_events_total{task=\"default\"}[1h]) - increase(classifier_monitor_excluded_events_total{task=\"default\"}[1h])))
        >= 0.01" | sortByLabel "stream" }} The scores leave out {{ .Value | humanizePercentage }} of the
        task''s {{ .Labels.stream }} of the last hour, which were rejected.{{ end }}'
      runbook_url: docs/runbook.md#classifierobjectivemissedovertime
      page_url: http://127.0.0.1:8464/?task={{ $labels.task | urlquery }}{{ range $name, $value := $labels
        }}{{ if match "^(model|model_version|class|slice|slice_value|window)$" $name }}&{{ $name }}={{
        $value | urlquery }}{{ end }}{{ end }}
  - alert: ClassifierClassCollapsed
    expr: |-
      max by (namespace, task, model, model_version, class, slice, slice_value, input, stream, window, score, beta) (
        classifier_finding{task="default", code=~"class_collapsed"}
        and on (job, instance, task) (classifier_monitor_caught_up{task="default"} == 1
          or time() - classifier_monitor_progress_timestamp_seconds{task="default"} < 300)
      )
    for: 1m
    keep_firing_for: 4m
    labels:
      severity: critical
      task: default
    annotations:
      summary: A model has all but stopped finding a class.
      description: '{{ if $labels.model }}{{ $labels.model | printf "%q" }} version {{ $labels.model_version
        | printf "%q" }} (task {{ $labels.task }}){{ else }}Task {{ $labels.task }}{{ end }}{{ if $labels.class
        }}, class {{ $labels.class | printf "%q" }}{{ end }}{{ if $labels.input }}, input {{ $labels.input
        | printf "%q" }}{{ end }}{{ if $labels.slice }}, where {{ printf "%q is %q" $labels.slice $labels.slice_value
        | reReplaceAll `^"([^+]*)[+]([^+]*)" is "([^+]*)[+]([^+]*)"$` `"$1" is "$3" and "$2" is "$4"`
        }}{{ end }}{{ with $labels.stream }}, {{ . }}{{ end }}{{ with $labels.score }}, {{ . }}{{ end
        }}{{ with $labels.window }}, window {{ . }}{{ end }}: A model has all but stopped finding a class.{{
        range printf "round(max by (figure) (classifier_%s{task=%+q,model=%+q,model_version=%+q,code=~%+q,class=%+q,slice=%+q,slice_value=%+q,input=%+q,stream=%+q,window=%+q,score=%+q,beta=%+q}),
        0.001)" "finding_figure" $labels.task $labels.model $labels.model_version "class_collapsed" $labels.class
        $labels.slice $labels.slice_value $labels.input $labels.stream $labels.window $labels.score $labels.beta
        | query | sortByLabel "figure" }} {{ .Labels.figure | reReplaceAll "_" " " | title }}: {{ .Value
        }}.{{ end }}{{ with printf "floor(min(classifier_%s{task=%+q,model=%+q,model_version=%+q,code=~%+q,class=%+q,slice=%+q,slice_value=%+q,input=%+q,stream=%+q,window=%+q,score=%+q,beta=%+q}))"
        "finding_start_timestamp_seconds" $labels.task $labels.model $labels.model_version "class_collapsed"
        $labels.class $labels.slice $labels.slice_value $labels.input $labels.stream $labels.window $labels.score
        $labels.beta | query }} It began at {{ . | first | value | humanizeTimestamp }}.{{ end }}{{ if
        not $labels.input }}{{ with printf "max by (input, reason) (classifier_%s{task=%+q,model=%+q,model_version=%+q})"
        "input_alarm" $labels.task $labels.model $labels.model_version | query }} The input {{ . | first
        | label "input" | printf "%q" }} is broken: {{ . | first | label "reason" | printf "%q" }}.{{
        end }}{{ end }}{{ if not $labels.slice }}{{ with printf "max by (slice, slice_value) (classifier_%s{task=%+q,model=%+q,model_version=%+q})"
        "slice_drift_active" $labels.task $labels.model $labels.model_version | query }} It has fallen
        where {{ printf "%q is %q" (label "slice" (first .)) (label "slice_value" (first .)) | reReplaceAll
        `^"([^+]*)[+]([^+]*)" is "([^+]*)[+]([^+]*)"$` `"$1" is "$3" and "$2" is "$4"` }}.{{ end }}{{
        with printf "max by (slice, slice_value) (classifier_%s{task=%+q,model=%+q,model_version=%+q})"
        "slice_shift_recent_share" $labels.task $labels.model $labels.model_version | query }} Traffic
        has moved to where {{ printf "%q is %q" (label "slice" (first .)) (label "slice_value" (first
        .)) | reReplaceAll `^"([^+]*)[+]([^+]*)" is "([^+]*)[+]([^+]*)"$` `"$1" is "$3" and "$2" is "$4"`
        }}, which was always hard: it is now {{ . | first | value | humanizePercentage }}.{{ end }}{{
        end }}{{ with printf "max by (true_class, predicted_class) (classifier_%s{task=%+q,model=%+q,model_version=%+q,slice=%+q,slice_value=%+q})"
        "slice_drift_mistake_info" $labels.task $labels.model $labels.model_version $labels.slice $labels.slice_value
        | query }} Above all, {{ . | first | label "true_class" | printf "%q" }} is mistaken for {{ .
        | first | label "predicted_class" | printf "%q" }}.{{ end }}{{ with printf "max by () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q})"
        "label_coverage" $labels.task $labels.model $labels.model_version (or $labels.window "5m") | query
        }} Label coverage: {{ . | first | value | humanizePercentage }}.{{ end }}{{ with printf "max by
        () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q}) >= 0.01" "implied_share" $labels.task
        $labels.model $labels.model_version (or $labels.window "5m") | query }} {{ . | first | value |
        humanizePercentage }} of the pairs have no label of their own, but the implied one.{{ end }}{{
        with printf "max by () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q})" "label_delay_median_seconds"
        $labels.task $labels.model $labels.model_version (or $labels.window "5m") | query }} Median label
        delay: {{ . | first | value | humanizeDuration }}.{{ end }}{{ with printf "max by () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q})"
        "plain_accuracy" $labels.task $labels.model $labels.model_version (or $labels.window "5m") | query
        }} The scores are corrected for label delay. The plain accuracy is {{ . | first | value | printf
        "%.3f" }}.{{ end }}{{ range query "max by (stream) (sum without (reason) (increase(classifier_monitor_rejected_events_total{task=\"default\"}[1h]))
        / (increase(classifier_monitor_events_total{task=\"default\"}[1h]) - increase(classifier_monitor_excluded_events_total{task=\"default\"}[1h])))
        >= 0.01" | sortByLabel "stream" }} The scores leave out {{ .Value | humanizePercentage }} of the
        task''s {{ .Labels.stream }} of the last hour, which were rejected.{{ end }}'
      runbook_url: docs/runbook.md#classifierclasscollapsed
      page_url: http://127.0.0.1:8464/?task={{ $labels.task | urlquery }}{{ range $name, $value := $labels
        }}{{ if match "^(model|model_version|class|slice|slice_value|window)$" $name }}&{{ $name }}={{
        $value | urlquery }}{{ end }}{{ end }}
  - alert: ClassifierNoBetterThanGuessing
    expr: |-
      max by (namespace, task, model, model_version, class, slice, slice_value, input, stream, window, score, beta) (
        classifier_finding{task="default", code=~"guessing"}
        and on (job, instance, task) (classifier_monitor_caught_up{task="default"} == 1
          or time() - classifier_monitor_progress_timestamp_seconds{task="default"} < 300)
      )
    for: 1m
    keep_firing_for: 4m
    labels:
      severity: critical
      task: default
    annotations:
      summary: A model's answers say nothing of the truth.
      description: '{{ if $labels.model }}{{ $labels.model | printf "%q" }} version {{ $labels.model_version
        | printf "%q" }} (task {{ $labels.task }}){{ else }}Task {{ $labels.task }}{{ end }}{{ if $labels.class
        }}, class {{ $labels.class | printf "%q" }}{{ end }}{{ if $labels.input }}, input {{ $labels.input
        | printf "%q" }}{{ end }}{{ if $labels.slice }}, where {{ printf "%q is %q" $labels.slice $labels.slice_value
        | reReplaceAll `^"([^+]*)[+]([^+]*)" is "([^+]*)[+]([^+]*)"$` `"$1" is "$3" and "$2" is "$4"`
        }}{{ end }}{{ with $labels.stream }}, {{ . }}{{ end }}{{ with $labels.score }}, {{ . }}{{ end
        }}{{ with $labels.window }}, window {{ . }}{{ end }}: A model''s answers say nothing of the truth.{{
        range printf "round(max by (figure) (classifier_%s{task=%+q,model=%+q,model_version=%+q,code=~%+q,class=%+q,slice=%+q,slice_value=%+q,input=%+q,stream=%+q,window=%+q,score=%+q,beta=%+q}),
        0.001)" "finding_figure" $labels.task $labels.model $labels.model_version "guessing" $labels.class
        $labels.slice $labels.slice_value $labels.input $labels.stream $labels.window $labels.score $labels.beta
        | query | sortByLabel "figure" }} {{ .Labels.figure | reReplaceAll "_" " " | title }}: {{ .Value
        }}.{{ end }}{{ with printf "floor(min(classifier_%s{task=%+q,model=%+q,model_version=%+q,code=~%+q,class=%+q,slice=%+q,slice_value=%+q,input=%+q,stream=%+q,window=%+q,score=%+q,beta=%+q}))"
        "finding_start_timestamp_seconds" $labels.task $labels.model $labels.model_version "guessing"
        $labels.class $labels.slice $labels.slice_value $labels.input $labels.stream $labels.window $labels.score
        $labels.beta | query }} It began at {{ . | first | value | humanizeTimestamp }}.{{ end }}{{ if
        not $labels.input }}{{ with printf "max by (input, reason) (classifier_%s{task=%+q,model=%+q,model_version=%+q})"
        "input_alarm" $labels.task $labels.model $labels.model_version | query }} The input {{ . | first
        | label "input" | printf "%q" }} is broken: {{ . | first | label "reason" | printf "%q" }}.{{
        end }}{{ end }}{{ if not $labels.slice }}{{ with printf "max by (slice, slice_value) (classifier_%s{task=%+q,model=%+q,model_version=%+q})"
        "slice_drift_active" $labels.task $labels.model $labels.model_version | query }} It has fallen
        where {{ printf "%q is %q" (label "slice" (first .)) (label "slice_value" (first .)) | reReplaceAll
        `^"([^+]*)[+]([^+]*)" is "([^+]*)[+]([^+]*)"$` `"$1" is "$3" and "$2" is "$4"` }}.{{ end }}{{
        with printf "max by (slice, slice_value) (classifier_%s{task=%+q,model=%+q,model_version=%+q})"
        "slice_shift_recent_share" $labels.task $labels.model $labels.model_version | query }} Traffic
        has moved to where {{ printf "%q is %q" (label "slice" (first .)) (label "slice_value" (first
        .)) | reReplaceAll `^"([^+]*)[+]([^+]*)" is "([^+]*)[+]([^+]*)"$` `"$1" is "$3" and "$2" is "$4"`
        }}, which was always hard: it is now {{ . | first | value | humanizePercentage }}.{{ end }}{{
        end }}{{ with printf "max by (true_class, predicted_class) (classifier_%s{task=%+q,model=%+q,model_version=%+q,slice=%+q,slice_value=%+q})"
        "slice_drift_mistake_info" $labels.task $labels.model $labels.model_version $labels.slice $labels.slice_value
        | query }} Above all, {{ . | first | label "true_class" | printf "%q" }} is mistaken for {{ .
        | first | label "predicted_class" | printf "%q" }}.{{ end }}{{ with printf "max by () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q})"
        "label_coverage" $labels.task $labels.model $labels.model_version (or $labels.window "5m") | query
        }} Label coverage: {{ . | first | value | humanizePercentage }}.{{ end }}{{ with printf "max by
        () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q}) >= 0.01" "implied_share" $labels.task
        $labels.model $labels.model_version (or $labels.window "5m") | query }} {{ . | first | value |
        humanizePercentage }} of the pairs have no label of their own, but the implied one.{{ end }}{{
        with printf "max by () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q})" "label_delay_median_seconds"
        $labels.task $labels.model $labels.model_version (or $labels.window "5m") | query }} Median label
        delay: {{ . | first | value | humanizeDuration }}.{{ end }}{{ with printf "max by () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q})"
        "plain_accuracy" $labels.task $labels.model $labels.model_version (or $labels.window "5m") | query
        }} The scores are corrected for label delay. The plain accuracy is {{ . | first | value | printf
        "%.3f" }}.{{ end }}{{ range query "max by (stream) (sum without (reason) (increase(classifier_monitor_rejected_events_total{task=\"default\"}[1h]))
        / (increase(classifier_monitor_events_total{task=\"default\"}[1h]) - increase(classifier_monitor_excluded_events_total{task=\"default\"}[1h])))
        >= 0.01" | sortByLabel "stream" }} The scores leave out {{ .Value | humanizePercentage }} of the
        task''s {{ .Labels.stream }} of the last hour, which were rejected.{{ end }}'
      runbook_url: docs/runbook.md#classifiernobetterthanguessing
      page_url: http://127.0.0.1:8464/?task={{ $labels.task | urlquery }}{{ range $name, $value := $labels
        }}{{ if match "^(model|model_version|class|slice|slice_value|window)$" $name }}&{{ $name }}={{
        $value | urlquery }}{{ end }}{{ end }}
  - alert: ClassifierComparisonFailed
    expr: |-
      max by (namespace, task, model, model_version, class, slice, slice_value, input, stream, window, score, beta) (
        classifier_finding{task="default", code=~"comparison_failed"}
        and on (job, instance, task) (classifier_monitor_caught_up{task="default"} == 1
          or time() - classifier_monitor_progress_timestamp_seconds{task="default"} < 300)
      )
    for: 1m
    keep_firing_for: 4m
    labels:
      severity: warning
      task: default
    annotations:
      summary: A version fails the comparison with the baseline.
      description: '{{ if $labels.model }}{{ $labels.model | printf "%q" }} version {{ $labels.model_version
        | printf "%q" }} (task {{ $labels.task }}){{ else }}Task {{ $labels.task }}{{ end }}{{ if $labels.class
        }}, class {{ $labels.class | printf "%q" }}{{ end }}{{ if $labels.input }}, input {{ $labels.input
        | printf "%q" }}{{ end }}{{ if $labels.slice }}, where {{ printf "%q is %q" $labels.slice $labels.slice_value
        | reReplaceAll `^"([^+]*)[+]([^+]*)" is "([^+]*)[+]([^+]*)"$` `"$1" is "$3" and "$2" is "$4"`
        }}{{ end }}{{ with $labels.stream }}, {{ . }}{{ end }}{{ with $labels.score }}, {{ . }}{{ end
        }}{{ with $labels.window }}, window {{ . }}{{ end }}: A version fails the comparison with the
        baseline.{{ range printf "round(max by (figure) (classifier_%s{task=%+q,model=%+q,model_version=%+q,code=~%+q,class=%+q,slice=%+q,slice_value=%+q,input=%+q,stream=%+q,window=%+q,score=%+q,beta=%+q}),
        0.001)" "finding_figure" $labels.task $labels.model $labels.model_version "comparison_failed"
        $labels.class $labels.slice $labels.slice_value $labels.input $labels.stream $labels.window $labels.score
        $labels.beta | query | sortByLabel "figure" }} {{ .Labels.figure | reReplaceAll "_" " " | title
        }}: {{ .Value }}.{{ end }}{{ with printf "floor(min(classifier_%s{task=%+q,model=%+q,model_version=%+q,code=~%+q,class=%+q,slice=%+q,slice_value=%+q,input=%+q,stream=%+q,window=%+q,score=%+q,beta=%+q}))"
        "finding_start_timestamp_seconds" $labels.task $labels.model $labels.model_version "comparison_failed"
        $labels.class $labels.slice $labels.slice_value $labels.input $labels.stream $labels.window $labels.score
        $labels.beta | query }} It began at {{ . | first | value | humanizeTimestamp }}.{{ end }}{{ with
        printf "max by () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q}) >= 0.01" "implied_share"
        $labels.task $labels.model $labels.model_version (or $labels.window "5m") | query }} {{ . | first
        | value | humanizePercentage }} of the pairs have no label of their own, but the implied one.{{
        end }}{{ range query "max by (stream) (sum without (reason) (increase(classifier_monitor_rejected_events_total{task=\"default\"}[1h]))
        / (increase(classifier_monitor_events_total{task=\"default\"}[1h]) - increase(classifier_monitor_excluded_events_total{task=\"default\"}[1h])))
        >= 0.01" | sortByLabel "stream" }} The scores leave out {{ .Value | humanizePercentage }} of the
        task''s {{ .Labels.stream }} of the last hour, which were rejected.{{ end }}'
      runbook_url: docs/runbook.md#classifiercomparisonfailed
      page_url: http://127.0.0.1:8464/?task={{ $labels.task | urlquery }}{{ range $name, $value := $labels
        }}{{ if match "^(model|model_version|class|slice|slice_value|window)$" $name }}&{{ $name }}={{
        $value | urlquery }}{{ end }}{{ end }}
  - alert: ClassifierCoverageLow
    expr: |-
      max by (namespace, task, model, model_version, class, slice, slice_value, input, stream, window, score, beta) (
        classifier_finding{task="default", code=~"coverage_low"}
        and on (job, instance, task) (classifier_monitor_caught_up{task="default"} == 1
          or time() - classifier_monitor_progress_timestamp_seconds{task="default"} < 300)
      )
    for: 15m
    keep_firing_for: 4m
    labels:
      severity: warning
      task: default
    annotations:
      summary: Few predictions get a label.
      description: '{{ if $labels.model }}{{ $labels.model | printf "%q" }} version {{ $labels.model_version
        | printf "%q" }} (task {{ $labels.task }}){{ else }}Task {{ $labels.task }}{{ end }}{{ if $labels.class
        }}, class {{ $labels.class | printf "%q" }}{{ end }}{{ if $labels.input }}, input {{ $labels.input
        | printf "%q" }}{{ end }}{{ if $labels.slice }}, where {{ printf "%q is %q" $labels.slice $labels.slice_value
        | reReplaceAll `^"([^+]*)[+]([^+]*)" is "([^+]*)[+]([^+]*)"$` `"$1" is "$3" and "$2" is "$4"`
        }}{{ end }}{{ with $labels.stream }}, {{ . }}{{ end }}{{ with $labels.score }}, {{ . }}{{ end
        }}{{ with $labels.window }}, window {{ . }}{{ end }}: Few predictions get a label.{{ range printf
        "round(max by (figure) (classifier_%s{task=%+q,model=%+q,model_version=%+q,code=~%+q,class=%+q,slice=%+q,slice_value=%+q,input=%+q,stream=%+q,window=%+q,score=%+q,beta=%+q}),
        0.001)" "finding_figure" $labels.task $labels.model $labels.model_version "coverage_low" $labels.class
        $labels.slice $labels.slice_value $labels.input $labels.stream $labels.window $labels.score $labels.beta
        | query | sortByLabel "figure" }} {{ .Labels.figure | reReplaceAll "_" " " | title }}: {{ .Value
        }}.{{ end }}{{ with printf "floor(min(classifier_%s{task=%+q,model=%+q,model_version=%+q,code=~%+q,class=%+q,slice=%+q,slice_value=%+q,input=%+q,stream=%+q,window=%+q,score=%+q,beta=%+q}))"
        "finding_start_timestamp_seconds" $labels.task $labels.model $labels.model_version "coverage_low"
        $labels.class $labels.slice $labels.slice_value $labels.input $labels.stream $labels.window $labels.score
        $labels.beta | query }} It began at {{ . | first | value | humanizeTimestamp }}.{{ end }}{{ with
        printf "max by () (classifier_%s{task=%+q,model=%+q,model_version=%+q,window=%+q}) >= 0.01" "implied_share"
        $labels.task $labels.model $labels.model_version (or $labels.window "5m") | query }} {{ . | first
        | value | humanizePercentage }} of the pairs have no label of their own, but the implied one.{{
        end }}{{ range query "max by (stream) (sum without (reason) (increase(classifier_monitor_rejected_events_total{task=\"default\"}[1h]))
        / (increase(classifier_monitor_events_total{task=\"default\"}[1h]) - increase(classifier_monitor_excluded_events_total{task=\"default\"}[1h])))
        >= 0.01" | sortByLabel "stream" }} The scores leave out {{ .Value | humanizePercentage }} of the
        task''s {{ .Labels.stream }} of the last hour, which were rejected.{{ end }}'
      runbook_url: docs/runbook.md#classifiercoveragelow
      page_url: http://127.0.0.1:8464/?task={{ $labels.task | urlquery }}{{ range $name, $value := $labels
        }}{{ if match "^(model|model_version|class|slice|slice_value|window)$" $name }}&{{ $name }}={{
        $value | urlquery }}{{ end }}{{ end }}
  - alert: ClassifierEventsRejected
    expr: |-
      max by (namespace, task, model, model_version, class, slice, slice_value, input, stream, window, score, beta) (
        classifier_finding{task="default", code=~"events_rejected"}
      )
    for: 5m
    keep_firing_for: 4m
    labels:
      severity: warning
      task: default
    annotations:
      summary: Many events are being rejected.
      description: '{{ if $labels.model }}{{ $labels.model | printf "%q" }} version {{ $labels.model_version
        | printf "%q" }} (task {{ $labels.task }}){{ else }}Task {{ $labels.task }}{{ end }}{{ if $labels.class
        }}, class {{ $labels.class | printf "%q" }}{{ end }}{{ if $labels.input }}, input {{ $labels.input
        | printf "%q" }}{{ end }}{{ if $labels.slice }}, where {{ printf "%q is %q" $labels.slice $labels.slice_value
        | reReplaceAll `^"([^+]*)[+]([^+]*)" is "([^+]*)[+]([^+]*)"$` `"$1" is "$3" and "$2" is "$4"`
        }}{{ end }}{{ with $labels.stream }}, {{ . }}{{ end }}{{ with $labels.score }}, {{ . }}{{ end
        }}{{ with $labels.window }}, window {{ . }}{{ end }}: Many events are being rejected.{{ range
        printf "round(max by (figure) (classifier_%s{task=%+q,model=%+q,model_version=%+q,code=~%+q,class=%+q,slice=%+q,slice_value=%+q,input=%+q,stream=%+q,window=%+q,score=%+q,beta=%+q}),
        0.001)" "finding_figure" $labels.task $labels.model $labels.model_version "events_rejected" $labels.class
        $labels.slice $labels.slice_value $labels.input $labels.stream $labels.window $labels.score $labels.beta
        | query | sortByLabel "figure" }} {{ .Labels.figure | reReplaceAll "_" " " | title }}: {{ .Value
        }}.{{ end }}{{ with printf "floor(min(classifier_%s{task=%+q,model=%+q,model_version=%+q,code=~%+q,class=%+q,slice=%+q,slice_value=%+q,input=%+q,stream=%+q,window=%+q,score=%+q,beta=%+q}))"
        "finding_start_timestamp_seconds" $labels.task $labels.model $labels.model_version "events_rejected"
        $labels.class $labels.slice $labels.slice_value $labels.input $labels.stream $labels.window $labels.score
        $labels.beta | query }} It began at {{ . | first | value | humanizeTimestamp }}.{{ end }}'
      runbook_url: docs/runbook.md#classifiereventsrejected
      page_url: http://127.0.0.1:8464/?task={{ $labels.task | urlquery }}{{ range $name, $value := $labels
        }}{{ if match "^(model|model_version|class|slice|slice_value|window)$" $name }}&{{ $name }}={{
        $value | urlquery }}{{ end }}{{ end }}
  - alert: ClassifierIdsReused
    expr: |-
      max by (namespace, task, model, model_version, class, slice, slice_value, input, stream, window, score, beta) (
        classifier_finding{task="default", code=~"ids_reused"}
      )
    for: 15m
    keep_firing_for: 4m
    labels:
      severity: warning
      task: default
    annotations:
      summary: Many predictions repeat an id, so the scores may be wrong.
      description: '{{ if $labels.model }}{{ $labels.model | printf "%q" }} version {{ $labels.model_version
        | printf "%q" }} (task {{ $labels.task }}){{ else }}Task {{ $labels.task }}{{ end }}{{ if $labels.class
        }}, class {{ $labels.class | printf "%q" }}{{ end }}{{ if $labels.input }}, input {{ $labels.input
        | printf "%q" }}{{ end }}{{ if $labels.slice }}, where {{ printf "%q is %q" $labels.slice $labels.slice_value
        | reReplaceAll `^"([^+]*)[+]([^+]*)" is "([^+]*)[+]([^+]*)"$` `"$1" is "$3" and "$2" is "$4"`
        }}{{ end }}{{ with $labels.stream }}, {{ . }}{{ end }}{{ with $labels.score }}, {{ . }}{{ end
        }}{{ with $labels.window }}, window {{ . }}{{ end }}: Many predictions repeat an id, so the scores
        may be wrong.{{ range printf "round(max by (figure) (classifier_%s{task=%+q,model=%+q,model_version=%+q,code=~%+q,class=%+q,slice=%+q,slice_value=%+q,input=%+q,stream=%+q,window=%+q,score=%+q,beta=%+q}),
        0.001)" "finding_figure" $labels.task $labels.model $labels.model_version "ids_reused" $labels.class
        $labels.slice $labels.slice_value $labels.input $labels.stream $labels.window $labels.score $labels.beta
        | query | sortByLabel "figure" }} {{ .Labels.figure | reReplaceAll "_" " " | title }}: {{ .Value
        }}.{{ end }}{{ with printf "floor(min(classifier_%s{task=%+q,model=%+q,model_version=%+q,code=~%+q,class=%+q,slice=%+q,slice_value=%+q,input=%+q,stream=%+q,window=%+q,score=%+q,beta=%+q}))"
        "finding_start_timestamp_seconds" $labels.task $labels.model $labels.model_version "ids_reused"
        $labels.class $labels.slice $labels.slice_value $labels.input $labels.stream $labels.window $labels.score
        $labels.beta | query }} It began at {{ . | first | value | humanizeTimestamp }}.{{ end }}'
      runbook_url: docs/runbook.md#classifieridsreused
      page_url: http://127.0.0.1:8464/?task={{ $labels.task | urlquery }}{{ range $name, $value := $labels
        }}{{ if match "^(model|model_version|class|slice|slice_value|window)$" $name }}&{{ $name }}={{
        $value | urlquery }}{{ end }}{{ end }}
  - alert: ClassifierTimesBehind
    expr: |-
      max by (namespace, task, model, model_version, class, slice, slice_value, input, stream, window, score, beta) (
        classifier_finding{task="default", code=~"times_behind"}
      )
    for: 1m
    keep_firing_for: 4m
    labels:
      severity: warning
      task: default
    annotations:
      summary: The predictions' times are far behind, so the windows miss them.
      description: '{{ if $labels.model }}{{ $labels.model | printf "%q" }} version {{ $labels.model_version
        | printf "%q" }} (task {{ $labels.task }}){{ else }}Task {{ $labels.task }}{{ end }}{{ if $labels.class
        }}, class {{ $labels.class | printf "%q" }}{{ end }}{{ if $labels.input }}, input {{ $labels.input
        | printf "%q" }}{{ end }}{{ if $labels.slice }}, where {{ printf "%q is %q" $labels.slice $labels.slice_value
        | reReplaceAll `^"([^+]*)[+]([^+]*)" is "([^+]*)[+]([^+]*)"$` `"$1" is "$3" and "$2" is "$4"`
        }}{{ end }}{{ with $labels.stream }}, {{ . }}{{ end }}{{ with $labels.score }}, {{ . }}{{ end
        }}{{ with $labels.window }}, window {{ . }}{{ end }}: The predictions'' times are far behind,
        so the windows miss them.{{ range printf "round(max by (figure) (classifier_%s{task=%+q,model=%+q,model_version=%+q,code=~%+q,class=%+q,slice=%+q,slice_value=%+q,input=%+q,stream=%+q,window=%+q,score=%+q,beta=%+q}),
        0.001)" "finding_figure" $labels.task $labels.model $labels.model_version "times_behind" $labels.class
        $labels.slice $labels.slice_value $labels.input $labels.stream $labels.window $labels.score $labels.beta
        | query | sortByLabel "figure" }} {{ .Labels.figure | reReplaceAll "_" " " | title }}: {{ .Value
        }}.{{ end }}{{ with printf "floor(min(classifier_%s{task=%+q,model=%+q,model_version=%+q,code=~%+q,class=%+q,slice=%+q,slice_value=%+q,input=%+q,stream=%+q,window=%+q,score=%+q,beta=%+q}))"
        "finding_start_timestamp_seconds" $labels.task $labels.model $labels.model_version "times_behind"
        $labels.class $labels.slice $labels.slice_value $labels.input $labels.stream $labels.window $labels.score
        $labels.beta | query }} It began at {{ . | first | value | humanizeTimestamp }}.{{ end }}'
      runbook_url: docs/runbook.md#classifiertimesbehind
      page_url: http://127.0.0.1:8464/?task={{ $labels.task | urlquery }}{{ range $name, $value := $labels
        }}{{ if match "^(model|model_version|class|slice|slice_value|window)$" $name }}&{{ $name }}={{
        $value | urlquery }}{{ end }}{{ end }}
- name: classifier-monitor-2.default
  rules:
  - alert: ClassifierLabelsUnmatched
    expr: |-
      max by (namespace, task, model, model_version, class, slice, slice_value, input, stream, window, score, beta) (
        classifier_finding{task="default", code=~"labels_unmatched"}
      )
    for: 15m
    keep_firing_for: 4m
    labels:
      severity: warning
      task: default
    annotations:
      summary: Many labels match no prediction.
      description: '{{ if $labels.model }}{{ $labels.model | printf "%q" }} version {{ $labels.model_version
        | printf "%q" }} (task {{ $labels.task }}){{ else }}Task {{ $labels.task }}{{ end }}{{ if $labels.class
        }}, class {{ $labels.class | printf "%q" }}{{ end }}{{ if $labels.input }}, input {{ $labels.input
        | printf "%q" }}{{ end }}{{ if $labels.slice }}, where {{ printf "%q is %q" $labels.slice $labels.slice_value
        | reReplaceAll `^"([^+]*)[+]([^+]*)" is "([^+]*)[+]([^+]*)"$` `"$1" is "$3" and "$2" is "$4"`
        }}{{ end }}{{ with $labels.stream }}, {{ . }}{{ end }}{{ with $labels.score }}, {{ . }}{{ end
        }}{{ with $labels.window }}, window {{ . }}{{ end }}: Many labels match no prediction.{{ range
        printf "round(max by (figure) (classifier_%s{task=%+q,model=%+q,model_version=%+q,code=~%+q,class=%+q,slice=%+q,slice_value=%+q,input=%+q,stream=%+q,window=%+q,score=%+q,beta=%+q}),
        0.001)" "finding_figure" $labels.task $labels.model $labels.model_version "labels_unmatched" $labels.class
        $labels.slice $labels.slice_value $labels.input $labels.stream $labels.window $labels.score $labels.beta
        | query | sortByLabel "figure" }} {{ .Labels.figure | reReplaceAll "_" " " | title }}: {{ .Value
        }}.{{ end }}{{ with printf "floor(min(classifier_%s{task=%+q,model=%+q,model_version=%+q,code=~%+q,class=%+q,slice=%+q,slice_value=%+q,input=%+q,stream=%+q,window=%+q,score=%+q,beta=%+q}))"
        "finding_start_timestamp_seconds" $labels.task $labels.model $labels.model_version "labels_unmatched"
        $labels.class $labels.slice $labels.slice_value $labels.input $labels.stream $labels.window $labels.score
        $labels.beta | query }} It began at {{ . | first | value | humanizeTimestamp }}.{{ end }}'
      runbook_url: docs/runbook.md#classifierlabelsunmatched
      page_url: http://127.0.0.1:8464/?task={{ $labels.task | urlquery }}{{ range $name, $value := $labels
        }}{{ if match "^(model|model_version|class|slice|slice_value|window)$" $name }}&{{ $name }}={{
        $value | urlquery }}{{ end }}{{ end }}
  - alert: ClassifierPredictionsSilent
    expr: |-
      max by (namespace, task, model, model_version, class, slice, slice_value, input, stream, window, score, beta) (
        classifier_finding{task="default", code=~"predictions_silent"}
      )
    for: 1m
    keep_firing_for: 4m
    labels:
      severity: warning
      task: default
    annotations:
      summary: No predictions are coming in.
      description: '{{ if $labels.model }}{{ $labels.model | printf "%q" }} version {{ $labels.model_version
        | printf "%q" }} (task {{ $labels.task }}){{ else }}Task {{ $labels.task }}{{ end }}{{ if $labels.class
        }}, class {{ $labels.class | printf "%q" }}{{ end }}{{ if $labels.input }}, input {{ $labels.input
        | printf "%q" }}{{ end }}{{ if $labels.slice }}, where {{ printf "%q is %q" $labels.slice $labels.slice_value
        | reReplaceAll `^"([^+]*)[+]([^+]*)" is "([^+]*)[+]([^+]*)"$` `"$1" is "$3" and "$2" is "$4"`
        }}{{ end }}{{ with $labels.stream }}, {{ . }}{{ end }}{{ with $labels.score }}, {{ . }}{{ end
        }}{{ with $labels.window }}, window {{ . }}{{ end }}: No predictions are coming in.{{ range printf
        "round(max by (figure) (classifier_%s{task=%+q,model=%+q,model_version=%+q,code=~%+q,class=%+q,slice=%+q,slice_value=%+q,input=%+q,stream=%+q,window=%+q,score=%+q,beta=%+q}),
        0.001)" "finding_figure" $labels.task $labels.model $labels.model_version "predictions_silent"
        $labels.class $labels.slice $labels.slice_value $labels.input $labels.stream $labels.window $labels.score
        $labels.beta | query | sortByLabel "figure" }} {{ .Labels.figure | reReplaceAll "_" " " | title
        }}: {{ .Value }}.{{ end }}{{ with printf "floor(min(classifier_%s{task=%+q,model=%+q,model_version=%+q,code=~%+q,class=%+q,slice=%+q,slice_value=%+q,input=%+q,stream=%+q,window=%+q,score=%+q,beta=%+q}))"
        "finding_start_timestamp_seconds" $labels.task $labels.model $labels.model_version "predictions_silent"
        $labels.class $labels.slice $labels.slice_value $labels.input $labels.stream $labels.window $labels.score
        $labels.beta | query }} It began at {{ . | first | value | humanizeTimestamp }}.{{ end }}'
      runbook_url: docs/runbook.md#classifierpredictionssilent
      page_url: http://127.0.0.1:8464/?task={{ $labels.task | urlquery }}{{ range $name, $value := $labels
        }}{{ if match "^(model|model_version|class|slice|slice_value|window)$" $name }}&{{ $name }}={{
        $value | urlquery }}{{ end }}{{ end }}
  - alert: ClassifierLabelsSilent
    expr: |-
      max by (namespace, task, model, model_version, class, slice, slice_value, input, stream, window, score, beta) (
        classifier_finding{task="default", code=~"labels_silent"}
      )
    for: 1m
    keep_firing_for: 4m
    labels:
      severity: warning
      task: default
    annotations:
      summary: Predictions are coming in, but no labels.
      description: '{{ if $labels.model }}{{ $labels.model | printf "%q" }} version {{ $labels.model_version
        | printf "%q" }} (task {{ $labels.task }}){{ else }}Task {{ $labels.task }}{{ end }}{{ if $labels.class
        }}, class {{ $labels.class | printf "%q" }}{{ end }}{{ if $labels.input }}, input {{ $labels.input
        | printf "%q" }}{{ end }}{{ if $labels.slice }}, where {{ printf "%q is %q" $labels.slice $labels.slice_value
        | reReplaceAll `^"([^+]*)[+]([^+]*)" is "([^+]*)[+]([^+]*)"$` `"$1" is "$3" and "$2" is "$4"`
        }}{{ end }}{{ with $labels.stream }}, {{ . }}{{ end }}{{ with $labels.score }}, {{ . }}{{ end
        }}{{ with $labels.window }}, window {{ . }}{{ end }}: Predictions are coming in, but no labels.{{
        range printf "round(max by (figure) (classifier_%s{task=%+q,model=%+q,model_version=%+q,code=~%+q,class=%+q,slice=%+q,slice_value=%+q,input=%+q,stream=%+q,window=%+q,score=%+q,beta=%+q}),
        0.001)" "finding_figure" $labels.task $labels.model $labels.model_version "labels_silent" $labels.class
        $labels.slice $labels.slice_value $labels.input $labels.stream $labels.window $labels.score $labels.beta
        | query | sortByLabel "figure" }} {{ .Labels.figure | reReplaceAll "_" " " | title }}: {{ .Value
        }}.{{ end }}{{ with printf "floor(min(classifier_%s{task=%+q,model=%+q,model_version=%+q,code=~%+q,class=%+q,slice=%+q,slice_value=%+q,input=%+q,stream=%+q,window=%+q,score=%+q,beta=%+q}))"
        "finding_start_timestamp_seconds" $labels.task $labels.model $labels.model_version "labels_silent"
        $labels.class $labels.slice $labels.slice_value $labels.input $labels.stream $labels.window $labels.score
        $labels.beta | query }} It began at {{ . | first | value | humanizeTimestamp }}.{{ end }}'
      runbook_url: docs/runbook.md#classifierlabelssilent
      page_url: http://127.0.0.1:8464/?task={{ $labels.task | urlquery }}{{ range $name, $value := $labels
        }}{{ if match "^(model|model_version|class|slice|slice_value|window)$" $name }}&{{ $name }}={{
        $value | urlquery }}{{ end }}{{ end }}
  - alert: ClassifierMonitorLagging
    expr: |-
      max by (namespace, task) (
        classifier_monitor_caught_up{task="default"} == 0
        and classifier_monitor_broker_up{task="default"} == 1
        unless time() - classifier_monitor_progress_timestamp_seconds{task="default"} < 300
      )
    for: 5m
    keep_firing_for: 4m
    labels:
      severity: warning
      task: default
    annotations:
      summary: The monitor is behind, and its quality alerts are off.
      description: The scores of task {{ $labels.task }} are more than 5m behind Kafka.
      runbook_url: docs/runbook.md#classifiermonitorlagging
      page_url: http://127.0.0.1:8464/?task={{ $labels.task | urlquery }}{{ range $name, $value := $labels
        }}{{ if match "^(model|model_version|class|slice|slice_value|window)$" $name }}&{{ $name }}={{
        $value | urlquery }}{{ end }}{{ end }}
  - alert: ClassifierScoresWithheld
    expr: |-
      max by (namespace, task) (
        max_over_time(classifier_monitor_stale_shards{task="default"}[60s]) > 0
      )
    for: 30m
    labels:
      severity: warning
      task: default
    annotations:
      summary: A cluster keeps withholding its scores, so its quality alerts cannot fire.
      description: For 30m the scores of task {{ $labels.task }} have never been there for 1m on end.
      runbook_url: docs/runbook.md#classifierscoreswithheld
      page_url: http://127.0.0.1:8464/?task={{ $labels.task | urlquery }}{{ range $name, $value := $labels
        }}{{ if match "^(model|model_version|class|slice|slice_value|window)$" $name }}&{{ $name }}={{
        $value | urlquery }}{{ end }}{{ end }}
  - alert: ClassifierKafkaUnreachable
    expr: classifier_monitor_broker_up{task="default"} == 0
    for: 5m
    labels:
      severity: warning
      task: default
    annotations:
      summary: The monitor cannot reach Kafka, and its quality alerts are off.
      description: Kafka does not answer for task {{ $labels.task }} on {{ $labels.instance }}.
      runbook_url: docs/runbook.md#classifierkafkaunreachable
      page_url: http://127.0.0.1:8464/?task={{ $labels.task | urlquery }}{{ range $name, $value := $labels
        }}{{ if match "^(model|model_version|class|slice|slice_value|window)$" $name }}&{{ $name }}={{
        $value | urlquery }}{{ end }}{{ end }}
  - alert: ClassifierEventsLost
    expr: |-
      max by (namespace, task) (
        time() - classifier_monitor_last_gap_timestamp_seconds{task="default"} < 3600
      )
    for: 0s
    keep_firing_for: 4m
    labels:
      severity: warning
      task: default
    annotations:
      summary: Events were deleted from Kafka before the monitor read them.
      description: A topic of task {{ $labels.task }} was trimmed, cut back or recreated, so its counts
        have a gap.
      runbook_url: docs/runbook.md#classifiereventslost
      page_url: http://127.0.0.1:8464/?task={{ $labels.task | urlquery }}{{ range $name, $value := $labels
        }}{{ if match "^(model|model_version|class|slice|slice_value|window)$" $name }}&{{ $name }}={{
        $value | urlquery }}{{ end }}{{ end }}
  - alert: ClassifierMonitorDown
    expr: |-
      max by (namespace, task) (
        (present_over_time(classifier_monitor_caught_up{task="default"}[1d])
          or on (task) ALERTS{task="default", alertname="ClassifierMonitorDown"}
          or on (task) absent(classifier_monitor_caught_up{task="default"}))
        and on (task) absent(classifier_monitor_caught_up{task="default"})
      )
    for: 5m
    labels:
      severity: critical
      task: default
    annotations:
      summary: No monitor is watching a task.
      description: Prometheus gets no metrics for task {{ $labels.task }}, so nothing else can alert.
      runbook_url: docs/runbook.md#classifiermonitordown
      page_url: http://127.0.0.1:8464/?task={{ $labels.task | urlquery }}{{ range $name, $value := $labels
        }}{{ if match "^(model|model_version|class|slice|slice_value|window)$" $name }}&{{ $name }}={{
        $value | urlquery }}{{ end }}{{ end }}
  - alert: ClassifierMonitorInstanceDown
    expr: |-
      (max_over_time(classifier_monitor_caught_up{task="default"}[1d])
        or max_over_time(classifier_monitor_worker_exports{task="default"}[1d]))
      and on (namespace, job, instance) up == 0
      and on (task) classifier_monitor_caught_up{task="default"}
    for: 5m
    labels:
      severity: warning
      task: default
    annotations:
      summary: One of a task's monitors is down.
      description: Prometheus cannot scrape task {{ $labels.task }} on {{ $labels.instance }}. Another
        instance still watches the task.
      runbook_url: docs/runbook.md#classifiermonitorinstancedown
      page_url: http://127.0.0.1:8464/?task={{ $labels.task | urlquery }}{{ range $name, $value := $labels
        }}{{ if match "^(model|model_version|class|slice|slice_value|window)$" $name }}&{{ $name }}={{
        $value | urlquery }}{{ end }}{{ end }}
- name: classifier-monitor
  rules:
  - alert: ClassifierReloadRefused
    expr: |-
      classifier_monitor_config_reload_ok == 0
      and on (namespace, job, instance) classifier_monitor_rules_info{task=~"default"}
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: The monitor refused its new config, and goes on with the old one.
      description: The log of {{ $labels.instance }} says why. Its next start may fail for the same reason.
      runbook_url: docs/runbook.md#classifierreloadrefused
      page_url: http://127.0.0.1:8464
  - alert: ClassifierRulesOutdated
    expr: |-
      max by (namespace, job) (
        classifier_monitor_rules_info{digest!="483a459ae417b22d"}
        and on (namespace, job, instance) (classifier_monitor_rules_info{task=~"default"}
          or (present_over_time(classifier_monitor_rules_info{task=~"default"}[1d])
            unless on () classifier_monitor_rules_info{task=~"default"}))
        unless on (namespace, job) (classifier_monitor_rules_info{digest="483a459ae417b22d"}
          unless on (namespace, job) (classifier_monitor_rules_info{digest="483a459ae417b22d"} offset 3h
            and on (namespace, job) classifier_monitor_rules_info{task=~"default", digest!="483a459ae417b22d"} offset 3h))
      )
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: The alert rules were generated from another config than the one in use.
      description: A monitor of the job {{ $labels.job }} needs other rules than these, so an alert may
        be missing or have the wrong limit. Generate the rules again, or reload the monitor.
      runbook_url: docs/runbook.md#classifierrulesoutdated
      page_url: http://127.0.0.1:8464
