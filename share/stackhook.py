"""Every python of a task imports this as sitecustomize, so that `rankmux stacks` can ask it."""

import os
import sys

_here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if entry != _here]
try:
    import faulthandler
    import signal

    _file = os.open(_here + "/stacks", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    faulthandler.register(signal.SIGURG, _file, all_threads=False)
except Exception:
    pass

# The sitecustomize that this one hides takes its place, if there is one.
_self = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError as error:
    if getattr(error, "name", "sitecustomize") != "sitecustomize":
        raise
finally:
    sys.modules.setdefault("sitecustomize", _self)
