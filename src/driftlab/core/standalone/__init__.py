"""Calls the user's function, in driftlab's own process or in the application's interpreter.

`provider.python` loads this folder by its path, where driftlab is not installed. So these modules
import only the standard library and each other, and must run on Python 3.9.
"""
