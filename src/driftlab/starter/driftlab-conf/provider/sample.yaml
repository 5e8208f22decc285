# provider=sample: a Python function in this folder. It needs no key and no model.
defaults:
  - python
  - _self_

function: sample_app:answer
