"""Write docs/reference/ from the code. `make reference` runs this, and a test fails while a page is out of date."""

import dataclasses
import inspect
import json
import os
import re
from enum import Enum, EnumType
from itertools import groupby
from pathlib import Path

from tests.releases import surface

FOLDER = Path(__file__).parents[2] / "docs/reference"
HIVE = "/api/v1/hives/{slug}"
CALLERS = {"caller": "any token", "person": "any person", "holder": "the step's agent", "link": "anyone"}
# A bound of this size only keeps a number within its column.
UNBOUNDED = 10**9
BOUNDS = {
    "minimum": "from {:,}",
    "exclusiveMinimum": "above {:,}",
    "maximum": "up to {:,}",
    "maxLength": "up to {:,} characters",
    "maxItems": "up to {:,} items",
}


def page(title, introduction, *sections):
    mark = "<!-- `make reference` writes this page from the code. Do not edit it. -->"
    return "\n\n".join([mark, f"# {title}", introduction, *sections]) + "\n"


def prose(text):
    return " ".join((text or "").split())


def table(headings, rows):
    def line(cells):
        return "| " + " | ".join(prose(cell).replace("|", "\\|") for cell in cells) + " |"

    return "\n".join([line(headings), "|---" * len(headings) + "|", *map(line, rows)]) if rows else ""


def section(heading, *parts):
    return "\n\n".join(filter(None, [heading, *parts]))


def code(value):
    value = value.value if isinstance(value, Enum) else value
    return f"`{value if isinstance(value, (str, Path)) else json.dumps(value, default=str)}`"


def kind(schema, definitions, link=""):
    """A JSON schema's type in a few words. An object's name links to its fields."""
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        if "properties" in definitions[name]:
            return f"[{name}]({link}#{name.lower()})"
        return kind(definitions[name], definitions, link)
    if choices := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        return " or ".join(dict.fromkeys(kind(choice, definitions, link) for choice in choices))
    if "enum" in schema or "const" in schema:
        return ", ".join(map(code, schema.get("enum") or [schema["const"]]))
    words = schema.get("format") or schema.get("type", "any JSON")
    if words == "array":
        words = f"list of {kind(schema.get('items', {}), definitions, link)}"
    elif isinstance(values := schema.get("additionalProperties"), dict):
        words = f"object of {kind(values, definitions, link)}"
    bounds = [form.format(schema[name]) for name, form in BOUNDS.items() if schema.get(name, UNBOUNDED) < UNBOUNDED]
    return words + (f" ({', '.join(bounds)})" if bounds else "")


def fields(schema, definitions, link=""):
    def default(name, field):
        if name in schema.get("required", ()):
            return "required"
        return "" if field.get("default") in (None, [], {}, "") else code(field["default"])

    rows = [
        (code(name), kind(field, definitions, link), default(name, field), field.get("description", ""))
        for name, field in schema.get("properties", {}).items()
    ]
    return table(("Field", "Type", "Default", "Meaning"), rows)


def callers():
    """Who may call each route, from the permission matrix that the tests hold the server to."""
    from django.urls import resolve

    from tests.api.test_permissions import RULES

    found = {}
    for rule in RULES:
        if rule.method != "MCP":
            route = "/" + re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", resolve(rule.path.partition("?")[0]).route)
            found.setdefault((rule.method, route), CALLERS.get(rule.least, rule.least).replace("+", ", or its maker"))
    return found


def routes(document):
    definitions, who = document["components"]["schemas"], callers()

    def body(holder):
        forms = holder.get("content", {})
        if "schema" in forms.get("application/json", {}):
            return kind(forms["application/json"]["schema"], definitions, "fields.md")
        return ", ".join(map(code, forms))

    def described(method, path, operation):
        query = [each for each in operation["parameters"] if each["in"] == "query"]
        parameters = {
            "properties": {each["name"]: each["schema"] for each in query},
            "required": [each["name"] for each in query if each["required"]],
        }
        replies = (body(reply) for status, reply in operation["responses"].items() if status.startswith("2"))
        facts = {
            "Who": who[method, path],
            "Body": body(operation.get("requestBody", {})),
            "Reply": " or ".join(dict.fromkeys(filter(None, replies))),
        }
        return section(
            f"### `{method} {path.replace(HIVE, 'H')}`",
            prose(operation.get("description")),
            " · ".join(f"{name}: {value}" for name, value in facts.items() if value),
            fields(parameters, definitions, "fields.md").replace("| Field |", "| Parameter |"),
        )

    operations = [
        (operation["tags"][0], described(method.upper(), path, operation))
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    ]
    groups = groupby(sorted(operations, key=lambda pair: pair[0]), key=lambda pair: pair[0])
    return page(
        "Routes",
        f"`H` stands for `{HIVE}`. Each route names the lowest [rank](../hives.md#ranks) that may call it, and follows "
        "[the conventions](../api.md#conventions).",
        *(section(f"## {tag}", *(text for _, text in members)) for tag, members in groups),
    )


def classes(definitions):
    return [
        section(f"## {name}", prose(schema.get("description")), fields(schema, definitions))
        for name, schema in sorted(definitions.items())
        if "properties" in schema
    ]


def objects(document):
    return page(
        "Fields",
        "These are the bodies and replies of [the routes](routes.md). A reply always has its required fields.",
        *classes(document["components"]["schemas"]),
    )


def commands():
    from typer.main import get_command

    from hivecenter.cli import application

    def row(parameter):
        names = parameter.opts + parameter.secondary_opts if parameter.param_type_name == "option" else []
        annotation = getattr(parameter.type_descriptor, "annotation", None)
        notes = [
            "One of " + ", ".join(map(code, annotation)) + "." if isinstance(annotation, EnumType) else "",
            "It repeats." if parameter.multiple or parameter.nargs == -1 else "",
        ]
        unset = parameter.default is None or parameter.default is False or parameter.default in ([], (), "")
        return (
            ", ".join(map(code, names or [parameter.name.upper()])),
            "required" if parameter.required else "" if unset else code(parameter.default),
            " ".join([parameter.help or "", *notes]),
        )

    def walk(words, command):
        rows = [row(parameter) for parameter in command.params if not parameter.hidden]
        yield section(f"## `{words}`", prose(command.help), table(("Argument", "Default", "Meaning"), rows))
        for name, child in sorted(getattr(command, "commands", {}).items()):
            if not child.hidden:
                yield from walk(f"{words} {name}", child)

    return page(
        "Commands",
        "`hivecenter --help` shows these in groups, and `hivecenter COMMAND --help` shows one.",
        *walk("hivecenter", get_command(application())),
    )


def tools():
    from apps.mcp.ruflo.tools import RUFLO
    from apps.mcp.tools import DEFAULT

    def described(tool):
        schema = tool.input.model_json_schema()
        return section(
            f"### `{tool.name}`",
            tool.description,
            f"Who: {tool.rank}" + " · It only reads." * tool.read_only,
            re.sub(r"\[(\w+)\]\(#\w+\)", r"\1", fields(schema, schema.get("$defs", {}))),
        )

    return page(
        "MCP tools",
        "[Connecting over MCP](../api.md#mcp) says how they differ from REST. To save tokens, a tool's definition "
        "leaves out its rarer fields, which work all the same.",
        section("## Hivecenter's tools", *map(described, DEFAULT.tools.values())),
        section("## ruflo's tools", *map(described, RUFLO.tools.values())),
    )


def events():
    from apps.hives.events import EVENT_TYPES

    rows = [(code(name), ", ".join(map(code, event.model_fields))) for name, event in sorted(EVENT_TYPES.items())]
    return page("Events", "These are the types in [a hive's log](../api.md#events).", table(("Type", "`data`"), rows))


def steps():
    from pydantic.json_schema import models_json_schema

    from apps.runs.steps.kinds import KINDS, Terse

    models = [(model, "validation") for each in KINDS.values() for model in (each.input, each.output)]
    named, schemas = models_json_schema(models, schema_generator=Terse)
    definitions = schemas["$defs"]
    rows = [
        (code(name), *(kind(named[model, "validation"], definitions) for model in (each.input, each.output)))
        for name, each in KINDS.items()
    ]
    return page(
        "Steps",
        "This is what each kind of [step](../runs.md#doing-steps) is given, and what completes it.",
        table(("Kind", "`input`", "`output`"), rows),
        *classes(definitions),
    )


def client():
    import hivecenter_client

    def signature(function):
        given = inspect.signature(function)
        parameters = [each.replace(annotation=each.empty) for each in given.parameters.values() if each.name != "self"]
        return str(inspect.Signature(parameters))

    def described(name):
        thing = getattr(hivecenter_client, name)
        members = inspect.getmembers(thing, lambda each: inspect.isfunction(each) or isinstance(each, property))
        rows = [
            (code(name + (signature(member) if callable(member) else "")), member.__doc__ or "")
            for name, member in members
            if not name.startswith("_")
        ]
        if dataclasses.is_dataclass(thing):
            facts = "Its fields are " + ", ".join(code(field.name) for field in dataclasses.fields(thing)) + "."
        else:
            facts = prose(thing.__doc__)
        made = signature(thing.__init__) if name.endswith("Hive") else ""
        return section(f"## `{name}{made}`", facts, table(("Member", "Does"), rows))

    return page(
        "The Python client",
        "This is all that [`hivecenter_client`](../api.md#the-python-client) exports.",
        *map(described, hivecenter_client.__all__),
    )


def settings(document):
    from hivecenter.variables import VARIABLES
    from hivecenter.worker.checks.config import KEYS, SANDBOX_KEYS

    def policy(name):
        definitions = document["components"]["schemas"]
        return fields(definitions[name], definitions, "fields.md")

    def keys(meanings):
        return table(("Key", "Meaning"), [(code(key), meaning) for key, meaning in meanings.items()])

    variables = [(code(name), each.default, each.meaning) for name, each in VARIABLES.items()]
    return page(
        "Settings",
        "A server and the commands are set up by variables, a repository by a file, and a hive by its policy.",
        section("## Variables", table(("Variable", "Default", "Meaning"), variables)),
        section("## `hivecenter.toml`", "Every key is optional.", keys(KEYS), "Under `[sandbox]`:", keys(SANDBOX_KEYS)),
        section("## A hive's policy", policy("Policy")),
        section("## An agent's write policy", policy("WritePolicy")),
    )


def pages():
    document = surface.openapi()
    return {
        "routes.md": routes(document),
        "fields.md": objects(document),
        "commands.md": commands(),
        "tools.md": tools(),
        "events.md": events(),
        "steps.md": steps(),
        "client.md": client(),
        "settings.md": settings(document),
    }


if __name__ == "__main__":
    import django

    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    for name, text in pages().items():
        (FOLDER / name).write_text(text)
