"""For a demonstration on one's own machine only: the key and the passwords are public."""

import os
from pathlib import Path

from sqlalchemy import make_url

SECRET_KEY = "demo"
DEBUG = True
ROOT_URLCONF = "helpdesk.views"
STATIC_URL = "static/"
LOGIN_URL = "/login/"
LOGIN_REDIRECT_URL = "/"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "helpdesk",
]
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
]
TEMPLATES = [{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}]

DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": Path(__file__).parents[1] / "db.sqlite3"}}
if given := os.environ.get("TURNKEEPER_DATABASE_URL"):
    url = make_url(given)
    where = {"HOST": url.host, "PORT": url.port, "USER": url.username, "PASSWORD": url.password}
    DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": url.database, **where}}
