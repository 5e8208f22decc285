# Your own service: provider.url=http://localhost:8000/ask provider.response_field=answer
_target_: driftlab.providers.service.Service
name: http
model: service  # its name in reports
url: ???  # its path and query may hold {{prompt}} or {{column}}
method: POST  # or GET, PUT
body: null  # JSON whose strings may hold {{prompt}} or {{column}}; null: {"prompt": "{{prompt}}"}
response_field: null  # such as data.answer; null: the whole response
stream_field: null  # where the text is in each server-sent event or JSON line, such as delta.text
headers: {}  # such as Authorization: Bearer ${MY_TOKEN}
timeout_s: 120  # the longest that one attempt may take
retry_on: []  # such as [502, timeout]; a POST is otherwise resent only after a 408, 425 or 429
