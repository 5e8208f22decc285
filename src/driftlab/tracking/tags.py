"""The names of the tags that driftlab uses to find its MLflow runs and to record their state."""

ID_TAG = "driftlab.run_id"
JOBS_SEALED_TAG = "driftlab.jobs_sealed"  # how many of a sweep's jobs have a finished bundle
FOLDER_TAG = "driftlab.folder"  # where a sweep's plan and bundles are
KIND_TAG = "driftlab.kind"
DIGEST_TAG = "driftlab.digest"  # set last, so it marks a run that is completely logged
WRITER_TAG = "driftlab.writer"  # identifies the process that opened the run
BUNDLE_TAG = "driftlab.bundle"  # the bundle's path on the machine that wrote it
APPROVED_TAG = "approved"  # the time of the latest approval
PARENT_TAG = "mlflow.parentRunId"
# A key's fingerprint follows this prefix. The value is the time of that key's latest approval.
APPROVED_BY_PREFIX = "driftlab.approved_by."
# The name of a part of the run follows this prefix. The value says why it was not logged.
NOT_LOGGED_PREFIX = "not_logged."
