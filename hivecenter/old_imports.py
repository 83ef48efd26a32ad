"""Make the old names in `moved` import what they stand for. An old module is the very same object as its successor."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType

from hivecenter import moved


class MovedModule(SourceFileLoader):
    """Its `path` is the module's new name."""

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[self.name] = import_module(self.path)

    def get_code(self, fullname: str) -> CodeType:
        """This is what `python -m` runs."""
        source = f"import runpy; runpy.run_module({self.path!r}, run_name='__main__', alter_sys=True)"
        return compile(source, fullname, "exec")


class ModuleWithOldNames(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        vars(module)["__getattr__"] = self.look_up

    def look_up(self, name: str) -> object:
        if name not in moved.NAMES[self.name]:
            raise AttributeError(f"module {self.name!r} has no attribute {name!r}")
        module, _, attribute = moved.NAMES[self.name][name].rpartition(":")
        return getattr(import_module(module or self.name), attribute)


class Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name in moved.MODULES:
            return ModuleSpec(name, MovedModule(name, moved.MODULES[name]))
        if name in moved.NAMES and (spec := PathFinder.find_spec(name, path)) and spec.origin:
            spec.loader = ModuleWithOldNames(name, spec.origin)
            return spec
        return None


def install() -> None:
    sys.meta_path.insert(0, Finder())
