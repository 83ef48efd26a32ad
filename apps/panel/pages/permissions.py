from django.urls import URLPattern

from apps.panel.regions import Page

PAGES: tuple[Page, ...] = ()
URLS: list[URLPattern] = []
