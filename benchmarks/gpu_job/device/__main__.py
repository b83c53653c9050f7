"""A worker: answers each line of its input, which names a function and gives its arguments."""

import importlib
import json
import os
import sys

from impasto.core.system.process import tune_process

tune_process()  # so that the trainer is timed as the command runs it
answers = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)  # whatever a library prints goes to the log
for line in sys.stdin:
    name, *arguments = json.loads(line)
    module, function = name.split(".")
    result = getattr(importlib.import_module(f"gpu_job.device.{module}"), function)(*arguments)
    print(json.dumps(result), file=answers, flush=True)
