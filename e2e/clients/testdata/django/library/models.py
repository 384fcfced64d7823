from django.conf import settings
from django.contrib.postgres.fields import ArrayField
from django.db import models


class Book(models.Model):
    title = models.CharField(max_length=80, db_index=True)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE)
    pages = models.PositiveIntegerField(default=100)
    state = models.CharField(max_length=8, default="in")
    tags = ArrayField(models.TextField(), default=list, blank=True)
    facts = models.JSONField(default=dict, blank=True)
    added = models.DateTimeField(null=True, blank=True)

    def __str__(self):
        return self.title
