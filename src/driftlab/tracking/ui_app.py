"""MLflow's own server, whose page also stores driftlab's view of the runs in the browser.

MLflow applies a shared view only on arrival. After Back or a reload, it shows the stored one.
"""

import json
from pathlib import Path

from flask import request
from mlflow.server import app as pages
from mlflow.server.fastapi_app import app

from driftlab.tracking.view import VIEW_KEY, view_state

__all__ = ["app"]

# Someone who has chosen metric columns of their own keeps them.
_STORE_VIEW = f"""<script>try {{
  const [, id] = location.hash.match(/experiments\\/(\\w+).*viewStateShareKey={VIEW_KEY}/);
  const key = `MLflowLocalStorage-1.1-ExperimentPage-["${{id}}"]-ReactComponentState`;
  if (!localStorage.getItem(key)?.includes('"metrics.'))
    localStorage.setItem(key, {json.dumps(view_state())});
}} catch {{}}</script>"""


@pages.before_request
def _index() -> str | None:
    index = Path(pages.static_folder or "", "index.html")
    if request.path != "/" or not index.is_file():
        return None
    return index.read_text("utf-8").replace("</head>", f"{_STORE_VIEW}</head>", 1)
