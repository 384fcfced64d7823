"""Usage: manage.py URL begin|finish

begin runs each application's first migration. finish runs the rest, and then uses the site.
"""
import sys
from urllib.parse import urlsplit

import django
from django.conf import settings
from django.core.management import call_command

url = urlsplit(sys.argv[1])
settings.configure(
    SECRET_KEY="for tests", ALLOWED_HOSTS=["testserver"], ROOT_URLCONF="library.admin", USE_TZ=True, TIME_ZONE="Europe/Oslo",
    STATIC_URL="/static/", DEFAULT_AUTO_FIELD="django.db.models.BigAutoField",
    PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
    DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", "ATOMIC_REQUESTS": True,
                           "HOST": url.hostname, "PORT": url.port, "USER": url.username, "NAME": url.path[1:]}},
    INSTALLED_APPS=["django.contrib." + app for app in ("admin", "auth", "contenttypes", "sessions", "messages")] + ["library"],
    MIDDLEWARE=["django.contrib.sessions.middleware.SessionMiddleware", "django.contrib.auth.middleware.AuthenticationMiddleware",
                "django.contrib.messages.middleware.MessageMiddleware"],
    TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True, "OPTIONS": {"context_processors": [
        "django.template.context_processors.request", "django.contrib.auth.context_processors.auth",
        "django.contrib.messages.context_processors.messages"]}}],
)
django.setup()

if sys.argv[2] == "begin":
    for app in "contenttypes", "auth", "admin", "sessions", "library":
        call_command("migrate", app, "0001")
else:
    from library import visit

    call_command("migrate")
    visit.run()
