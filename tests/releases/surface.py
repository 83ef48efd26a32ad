"""Describe all that programs may rely on. `python -m tests.releases.surface VERSION` freezes it for a release."""

import ast
import gzip
import inspect
import json
import os
import re
import sys
from enum import EnumType
from importlib import import_module
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
OURS = ("apps", "hivecenter", "hivecenter_client")
USERS = ("apps/api", "apps/mcp", "apps/panel", "hivecenter/cli", "tests", "benchmarks")
PLAIN = (str, int, float, bool, type(None))


def frozen(release):
    return json.loads(gzip.decompress((release / "surface.json.gz").read_bytes()))


def openapi():
    from apps.api.application import api

    return json.loads(json.dumps(api.get_openapi_schema(path_prefix="/api/v1/"), default=str))


def tools():
    from apps.mcp.ruflo.tools import RUFLO
    from apps.mcp.tools import DEFAULT

    return {
        f"{group} {tool.name}": {"rank": tool.rank, "input": tool.input.model_json_schema()}
        for group, tool_set in {"default": DEFAULT, "ruflo": RUFLO}.items()
        for tool in tool_set.tools.values()
    }


def commands():
    from typer.main import get_command

    from hivecenter.cli import application

    def walk(words, command):
        yield words, [flag(parameter) for parameter in command.params]
        for name, child in getattr(command, "commands", {}).items():
            yield from walk(f"{words} {name}", child)

    def flag(parameter):
        kind = getattr(getattr(parameter, "type_descriptor", None), "annotation", None)
        return {
            "spellings": [*parameter.opts, *parameter.secondary_opts] if parameter.param_type_name == "option" else [],
            "required": parameter.required,
            "repeats": parameter.multiple or parameter.nargs == -1,
            "choices": [choice.value for choice in kind] if isinstance(kind, EnumType) else [],
        }

    return dict(walk("hivecenter", get_command(application())))


def settings():
    """The environment variables that the source reads, and the names that the settings module sets."""
    source = "".join(path.read_text() for package in (*OURS, "client") for path in (CHECKOUT / package).rglob("*.py"))
    variables = re.findall(r"\bHIVECENTER_[A-Z_]+|\b(?:DATABASE|REDIS)_URL", source)
    return sorted({*variables, *filter(str.isupper, dir(import_module("hivecenter.settings")))})


def tasks():
    from hivecenter.celery import app

    app.loader.import_default_modules()
    return {name: parameters(task.run) for name, task in app.tasks.items() if name.startswith(OURS)}


def parameters(function):
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    return [[each.name, each.kind.name, each.default is each.empty] for each in found]


def resolve(name):
    module, _, attribute = name.partition(":")
    return getattr(import_module(module), attribute)


def outline(thing):
    """A function's parameters; a class's parameters, fields, members and methods."""
    from django.db.models import Model

    if not inspect.isclass(thing):
        return {"parameters": parameters(thing), "members": {}}
    members = {
        name: parameters(member) if inspect.isfunction(member) else None
        for base in reversed(thing.__mro__)
        if base.__module__.startswith(OURS)
        for name, member in (dict.fromkeys(vars(base).get("__annotations__", ())) | dict(vars(base))).items()
        if not name.startswith("_")
    }
    if issubclass(thing, Model):
        return {"parameters": None, "members": members}
    return {"parameters": parameters(thing), "members": members}


def imported_names():
    """Every function and class that a door, a test or a benchmark imports, and every model and schema."""
    names = set()
    for path in (path for folder in USERS for path in (CHECKOUT / folder).rglob("*.py")):
        nodes, modules = list(ast.walk(ast.parse(path.read_text()))), {}
        for node in nodes:
            if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] in OURS:
                # The panel's pages are offered by their addresses, and not as functions.
                if path.is_relative_to(CHECKOUT / "apps/panel") and node.module.startswith("apps.panel"):
                    continue
                for alias in node.names:
                    names.add(f"{node.module}:{alias.name}")
                    modules[alias.asname or alias.name] = f"{node.module}.{alias.name}"
        for node in nodes:
            if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id in modules:
                names.add(f"{modules[node.value.id]}:{node.attr}")
    for path in [*CHECKOUT.glob("apps/*/models.py"), *CHECKOUT.glob("apps/*/schemas.py")]:
        module = f"apps.{path.parent.name}.{path.stem}"
        names |= {f"{module}:{node.name}" for node in ast.parse(path.read_text()).body if type(node) is ast.ClassDef}
    return sorted(filter(is_offered, names))


def is_offered(name):
    try:
        thing = resolve(name)
    except (ImportError, AttributeError):
        return False
    return ":_" not in name and callable(thing) and getattr(thing, "__module__", "").startswith(OURS)


def freeze(version):
    import django

    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    surface = {part.__name__: part() for part in (openapi, tools, commands, settings, tasks)}
    surface["python"] = {name: outline(resolve(name)) for name in imported_names()}
    packed = gzip.compress(json.dumps(surface, indent=1, sort_keys=True).encode(), mtime=0)
    (Path(__file__).parent / version / "surface.json.gz").write_bytes(packed)


if __name__ == "__main__":
    freeze(sys.argv[1])
