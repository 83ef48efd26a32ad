"""What an old program would miss in a newer surface. Each function yields one line for each loss."""

LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems")
UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems")
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


class Schemas:
    """Compares JSON schemas. What is sent must still be accepted, and what is received must still be there."""

    def __init__(self, old_root, new_root):
        self.roots = old_root, new_root

    def variants(self, schema, root):
        if "$ref" in schema:
            target = root
            for part in schema["$ref"].split("/")[1:]:
                target = target[part]
            return self.variants(target, root)
        if parts := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
            return [variant for part in parts for variant in self.variants(part, root)]
        return [schema]

    def losses(self, where, old, new, sent, depth=0):
        if depth > 8:  # Some schemas hold themselves.
            return
        olds, news = self.variants(old, self.roots[0]), self.variants(new, self.roots[1])
        if not sent and {"null"} & (types(news) - types(olds)) and None not in types(olds):
            yield f"{where} may now be null"
        for then in olds:
            if not sent and then.get("type") == "null":
                continue
            alike = [now for now in news if now.get("type") in (then.get("type"), None)]
            attempts = [list(self.variant_losses(where, then, now, sent, depth)) for now in alike]
            yield from min(attempts, key=len, default=[f"{where} is no longer {then.get('type')}"])

    def variant_losses(self, where, old, new, sent, depth):
        if "enum" in new and (set(old.get("enum", [None])) - set(new["enum"])):
            yield f"{where} has lost values"
        for name, part in old.get("properties", {}).items():
            if name in new.get("properties", {}):
                yield from self.losses(f"{where}.{name}", part, new["properties"][name], sent, depth + 1)
            else:
                yield f"{where}.{name} is gone"
        if "items" in old:
            yield from self.losses(f"{where}[]", old["items"], new.get("items", {}), sent, depth + 1)
        required = [set(schema.get("required", ())) for schema in (old, new)]
        if not sent:
            yield from (f"{where}.{name} may now be missing" for name in required[0] - required[1])
            return
        yield from (f"{where}.{name} is now required" for name in required[1] - required[0])
        for bound in new.keys() & {*LOWER_BOUNDS, *UPPER_BOUNDS}:
            sign = 1 if bound in LOWER_BOUNDS else -1
            if bound not in old or sign * new[bound] > sign * old[bound]:
                yield f"{where} has a tighter {bound}"


def types(variants):
    return {variant.get("type") for variant in variants}


def of_openapi(old, new):
    schemas = Schemas(old, new)
    for route, methods in old["paths"].items():
        for method, then in methods.items():
            where = f"{method.upper()} {route}"
            if (now := new["paths"].get(route, {}).get(method)) is None:
                yield f"{where} is gone"
                continue
            if now["operationId"] != then["operationId"]:
                yield f"{where} has another operationId"
            yield from schemas.losses(where, request(then), request(now), sent=True)
            for status, response in then["responses"].items():
                if status not in now["responses"]:
                    yield f"{where} no longer answers {status}"
                elif "content" in response:
                    yield from schemas.losses(
                        f"{where} {status}", body(response), body(now["responses"][status]), False
                    )


def request(operation):
    """The parameters and the body as one object."""
    parts = {each["name"]: each for each in operation["parameters"]}
    if sent := operation.get("requestBody"):
        parts["body"] = {"schema": body(sent), "required": sent.get("required")}
    return {
        "properties": {name: part["schema"] for name, part in parts.items()},
        "required": [name for name, part in parts.items() if part.get("required")],
    }


def body(message):
    return next(iter(message.get("content", {"": {}}).values())).get("schema", {})


def of_tools(old, new):
    for name, then in old.items():
        if name not in new:
            yield f"{name} is gone"
            continue
        now = new[name]
        if now["rank"] != then["rank"]:
            yield f"{name} is offered to another rank"
        yield from Schemas(then["input"], now["input"]).losses(name, then["input"], now["input"], sent=True)


def of_commands(old, new):
    for words, flags in old.items():
        if words not in new:
            yield f"{words} is gone"
            continue
        then, now = by_spelling(flags), by_spelling(new[words])
        for name, flag in then.items():
            if name not in now:
                yield f"{words} {name} is gone"
            elif flag["repeats"] > now[name]["repeats"] or (
                now[name]["choices"] and set(flag["choices"] or [None]) - set(now[name]["choices"])
            ):
                yield f"{words} {name} accepts less"
        for name, flag in now.items():
            if flag["required"] and not then.get(name, {}).get("required"):
                yield f"{words} {name} is now required"


def by_spelling(flags):
    arguments = [flag for flag in flags if not flag["spellings"]]
    named = {spelling: flag for flag in flags for spelling in flag["spellings"]}
    return named | {f"argument {place}": flag for place, flag in enumerate(arguments, 1)}


def of_parameters(where, old, new):
    """Each parameter is `[name, kind, required]`."""
    if old is None or new is None:
        return
    kinds = {kind for _, kind, _ in new}
    now = {name: place for place, (name, _, _) in enumerate(new)}
    for place, (name, kind, _) in enumerate(old):
        if kind.startswith("VAR_"):
            if kind not in kinds:
                yield f"{where} no longer takes *{name}"
        elif name not in now and "VAR_KEYWORD" not in kinds:
            yield f"{where} has lost the parameter {name}"
        elif kind in POSITIONAL and name in now and (now[name] != place or new[place][1] not in POSITIONAL):
            yield f"{where} has moved the parameter {name}"
    was_required = {name for name, _, required in old if required}
    for name, kind, required in new:
        if required and name not in was_required and not kind.startswith("VAR_"):
            yield f"{where} now requires {name}"


def of_outline(name, old, new):
    yield from of_parameters(name, old["parameters"], new["parameters"])
    for member, parameters in old["members"].items():
        if member in new["members"]:
            yield from of_parameters(f"{name}.{member}", parameters, new["members"][member])
        else:
            yield f"{name}.{member} is gone"
