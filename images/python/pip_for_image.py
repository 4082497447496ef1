"""pip_for_image.py VERSION MACHINE ARGUMENT...: this host's pip, as if it ran in the image.

pip's --python-version and --platform choose the wheels, but it still judges markers, such as
`; python_version < "3.13"`, for the Python that runs it. It has no option for those.
"""

import importlib
import runpy
import sys

version, machine = sys.argv.pop(1), sys.argv.pop(1)
markers = vars(importlib.import_module("pip._vendor.packaging.markers"))
image = {
    **markers["default_environment"](),
    "implementation_name": "cpython",
    "implementation_version": version,
    "os_name": "posix",
    "platform_machine": machine,
    "platform_python_implementation": "CPython",
    "platform_system": "Linux",
    "python_full_version": version,
    "python_version": version.rpartition(".")[0],
    "sys_platform": "linux",
}
markers["default_environment"] = image.copy
runpy.run_module("pip", run_name="__main__")
