from django import template

from apps.evals import tables

register = template.Library()
register.filter(tables.points)
register.filter(tables.change)
