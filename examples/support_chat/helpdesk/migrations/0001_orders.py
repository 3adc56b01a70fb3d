from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.db import migrations, models


def add_people(apps, _):
    users, password = apps.get_model("auth", "User").objects, make_password("demo")
    users.create(username="sam", password=password, is_staff=True)
    ada = users.create(username="ada", password=password)
    for item in ("a kettle", "a lamp"):
        apps.get_model("helpdesk", "Order").objects.create(customer=ada, item=item)


class Migration(migrations.Migration):
    dependencies = (("auth", "0012_alter_user_first_name_max_length"),)
    operations = (
        migrations.CreateModel(
            "Order",
            [
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("customer", models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE)),
                ("item", models.TextField()),
                ("is_refunded", models.BooleanField(default=False)),
            ],
        ),
        migrations.RunPython(add_people),
    )
