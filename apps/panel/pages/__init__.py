from django.urls import register_converter
from django.urls.converters import StringConverter


class NameConverter(StringConverter):
    """The name of an agent, a person or a model."""

    regex = r"[\w.@-]+"


register_converter(NameConverter, "name")
