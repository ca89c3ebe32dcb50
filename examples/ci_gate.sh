#!/bin/sh
# Fail a CI job when a candidate model is clearly unfair on held-out rows: ci_gate.sh SCORES_FILE
# The summary goes to the job's page on GitHub Actions, and to the log elsewhere.
summary=$(fairmon audit "$1" --score score --label repaid --group race --purpose lending --format markdown)
status=$?
printf '%s\n' "$summary" | tee -a "${GITHUB_STEP_SUMMARY:-/dev/null}"
exit $status
