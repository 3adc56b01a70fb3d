import os

from sqlalchemy import make_url

SECRET_KEY, ALLOWED_HOSTS, ROOT_URLCONF = "test", ["*"], "shop.urls"
INSTALLED_APPS = ["django.contrib.contenttypes"]
DATABASES = {
    "default": {"ENGINE": "django.db.backends.sqlite3", "NAME": os.environ["TURNKEEPER_HOME"] + "/turnkeeper.db"}
}
if given := os.environ.get("TURNKEEPER_DATABASE_URL"):
    url = make_url(given)
    where = {"HOST": url.host, "PORT": url.port, "USER": url.username, "OPTIONS": {"application_name": "shop"}}
    DATABASES = {
        "default": {"ENGINE": "django.db.backends.postgresql", "NAME": url.database, "CONN_MAX_AGE": None, **where}
    }
