from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("library", "0001_initial")]
    operations = [
        migrations.RunSQL("SET CONSTRAINTS ALL IMMEDIATE"),
        migrations.RenameField("Book", "name", "title"),
        migrations.AlterField("Book", "title", models.CharField(max_length=80, db_index=True)),
        migrations.AlterField("Book", "id", models.BigAutoField(primary_key=True)),
        migrations.AlterField("Book", "pages", models.PositiveIntegerField(default=100)),
        migrations.RemoveField("Book", "shelf"),
        migrations.AddField("Book", "state", models.CharField(max_length=8, default="in")),
        migrations.AddField("Book", "tags", ArrayField(models.TextField(), default=list, blank=True)),
        migrations.AddField("Book", "facts", models.JSONField(default=dict, blank=True)),
        migrations.AddField("Book", "added", models.DateTimeField(null=True, blank=True)),
        migrations.AddConstraint("Book", models.CheckConstraint(check=models.Q(state__in=["in", "out"]), name="known_state")),
        migrations.AddIndex("Book", GinIndex(fields=["tags"], name="book_tags")),
    ]
