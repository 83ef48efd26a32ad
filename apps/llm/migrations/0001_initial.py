from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="EmbedderFault",
            fields=[
                ("model", models.TextField(primary_key=True, serialize=False)),
                ("cause", models.TextField()),
                ("at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Endpoint",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField(unique=True)),
                ("provider", models.TextField()),
                ("model", models.TextField()),
                ("base_url", models.TextField(null=True)),
                ("key_env", models.TextField(null=True)),
                ("output", models.TextField()),
                ("timeout_seconds", models.FloatField()),
                ("created_at", models.DateTimeField(auto_now_add=True)),
            ],
        ),
    ]
