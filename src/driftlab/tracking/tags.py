"""The tags by which driftlab finds its runs again, and knows their state."""

ID_TAG = "driftlab.run_id"
JOBS_SEALED_TAG = "driftlab.jobs_sealed"  # of a sweep
FOLDER_TAG = "driftlab.folder"  # of a sweep: where its plan and bundles are
KIND_TAG = "driftlab.kind"
DIGEST_TAG = "driftlab.digest"
WRITER_TAG = "driftlab.writer"
BUNDLE_TAG = "driftlab.bundle"
APPROVED_TAG = "approved"  # the time of its latest approval
APPROVED_BY = "driftlab.approved_by."  # and a key's digits. Its value is that key's latest time
PARENT_TAG = "mlflow.parentRunId"
NOT_LOGGED = "not_logged."  # and a part of the run. Its value says why
