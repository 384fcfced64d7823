from django.contrib import admin
from django.urls import path

from .models import Book

admin.site.register(Book, list_display=["title", "owner", "pages"], list_filter=["state", "owner"], search_fields=["title", "owner__username"],
                    date_hierarchy="added", list_per_page=7)
urlpatterns = [path("admin/", admin.site.urls)]
