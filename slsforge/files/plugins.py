"""Loading a Python file of users' parts, where the user asks for it."""

import hashlib
import importlib.util
import os
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType


def load_plugin(file: str | os.PathLike[str]) -> ModuleType:
    """Run a Python file once, so that its `@part` classes are registered.

    As a script may, it can import the modules beside it.
    """
    path = Path(file).resolve()
    if not path.is_file():
        raise FileNotFoundError(f"The plug-in {file} is not a file.")
    name = f"plugin_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    if name not in sys.modules:
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))
        loader = SourceFileLoader(name, str(path))
        spec = importlib.util.spec_from_loader(name, loader)
        assert spec is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
