"""What the site's code and its administrator do."""
import datetime as dt
import re

from django.contrib.admin.models import LogEntry
from django.contrib.auth import authenticate
from django.contrib.auth.models import Group, Permission, User
from django.contrib.sessions.models import Session
from django.core.management import call_command
from django.db import IntegrityError, transaction
from django.db.models import Avg, Count, Exists, F, OuterRef, Q, Subquery, Window
from django.db.models.functions import Rank, TruncMonth
from django.test import Client

from .models import Book


def run():
    call_command("inspectdb", "library_book", "auth_user_groups", "django_admin_log")
    use_auth()
    use_models()
    use_admin()
    call_command("dumpdata", "library", "auth.group")
    call_command("flush", interactive=False)
    print(Book.objects.count(), Permission.objects.count(), User.objects.create(username="first").id)


def use_auth():
    User.objects.create_superuser("root", password="secret")
    editors, _ = Group.objects.get_or_create(name="editors")
    editors.permissions.set(Permission.objects.filter(codename__endswith="_book"))
    for n in range(5):
        User.objects.create_user(f"user{n}", password="secret", is_staff=True).groups.set([editors][:n % 2])
    for name, password in ("user1", "secret"), ("user2", "secret"), ("user3", "wrong"):
        user = authenticate(username=name, password=password)
        print(user, user and sorted(user.get_all_permissions()))


def use_models():
    start = dt.datetime(2026, 1, 31, 23, 30, tzinfo=dt.timezone.utc)
    books = Book.objects.bulk_create(
        Book(title=f"book {n}", owner_id=n % 5 + 3, pages=n * 9, tags=[f"t{n % 3}"], facts={"n": n}, added=start + dt.timedelta(days=n * 4))
        for n in range(30))
    print([book.id for book in books])
    for book in books[:9]:
        book.state = "out"
    Book.objects.bulk_update(books[:12], ["state", "pages"])
    with transaction.atomic():
        print(Book.objects.filter(owner__groups__name="editors").update(pages=F("pages") + 1))
        print(list(Book.objects.select_for_update(of=["self"]).select_related("owner").filter(tags__contains=["t1"]).order_by("id")))
        try:
            with transaction.atomic():
                Book.objects.filter(pk=11).update(state="lost")
        except IntegrityError as e:
            print(e.__cause__.diag.constraint_name)
        print(Book.objects.update_or_create(title="book 4", defaults={"pages": 1}))
    try:
        with transaction.atomic():  # the foreign key is deferred
            Book.objects.create(title="orphan", owner_id=999)
    except IntegrityError as e:
        print(e.__cause__.pgcode)

    own = Book.objects.filter(owner=OuterRef("pk"))
    print(list(User.objects.annotate(books=Count("book", filter=Q(book__state="in")), longest=Subquery(own.order_by("-pages").values("title")[:1]))
               .filter(Exists(own)).order_by("id").values_list("username", "books", "longest")))
    print(list(Book.objects.annotate(month=TruncMonth("added")).values("month").annotate(Avg("pages")).order_by("month")))
    print(list(Book.objects.filter(facts__n__gt=20).annotate(rank=Window(Rank(), order_by=F("pages").desc())).order_by("id").values_list("id", "rank")))
    print([(user.username, sorted(book.id for book in user.book_set.all())) for user in User.objects.prefetch_related("book_set").order_by("id")])
    print([book.id for book in Book.objects.order_by("title").iterator(chunk_size=8)])  # a cursor WITH HOLD


def use_admin():
    client = Client()

    def request(path, form=None):
        response = client.get("/admin/" + path) if form is None else client.post("/admin/" + path, form)
        assert response.status_code in (200, 302), (path, response.status_code)
        page = re.sub(r"<[^>]*>|\d+:\d+|\w+\.? \d+, \d{4}|[ap]\.m\.|noon|midnight|(salt|hash)</strong>: \S+", " ", response.content.decode())
        print(path, response.status_code, *page.split())

    request("login/", {"username": "root", "password": "secret"})
    request("library/book/add/", {"title": "new", "owner": 2, "pages": 5, "state": "in", "facts": "{}"})
    request("library/book/12/change/", {"title": "renamed", "owner": 3, "pages": 6, "state": "out", "facts": "{}"})
    request("auth/user/add/", {"username": "guest", "password1": "a long one", "password2": "a long one"})
    request("library/book/", {"action": "delete_selected", "_selected_action": [1, 2, 15], "post": "yes"})
    for path in ("", "auth/user/?q=user&is_staff__exact=1", "auth/user/4/change/", "auth/group/1/change/", "library/book/?p=2",
                 "library/book/?q=user1&o=-3", "library/book/?added__year=2026&added__month=2", "library/book/12/history/"):
        request(path)
    request("auth/user/5/delete/", {"post": "yes"})
    print(Session.objects.count(), list(LogEntry.objects.order_by("id").values_list("id", "user__username", "content_type__model", "action_flag")))
    request("logout/", {})
    call_command("clearsessions")
    print(Session.objects.count())
