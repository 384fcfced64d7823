from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("auth", "0001_initial")]
    operations = [
        migrations.CreateModel("Book", [
            ("id", models.AutoField(primary_key=True)),
            ("name", models.CharField(max_length=20)),
            ("owner", models.ForeignKey("auth.User", models.CASCADE)),
            ("pages", models.CharField(max_length=5, null=True)),
            ("shelf", models.IntegerField(default=0)),
        ]),
        migrations.RunSQL("""
            INSERT INTO auth_user (password, last_login, is_superuser, username, first_name, last_name, email, is_staff, is_active, date_joined)
            VALUES ('', now(), false, 'founder', '', '', '', false, true, now());
            INSERT INTO library_book (name, owner_id, pages, shelf) SELECT 'old ' || g, 1, nullif(g, 3), g FROM generate_series(1, 9) g"""),
    ]
