from django import template

from apps.evals.results import tables

register = template.Library()
register.filter(tables.points)
register.filter(tables.change)
