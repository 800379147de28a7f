from typing import Any

from django.core.management import BaseCommand, CommandParser

from experiments.management.processes import migrate
from experiments.management.users import add_user_argument, chosen_user
from experiments.models import ApiToken


class Command(BaseCommand):
    help = "Print a new API token, and nothing else. It creates the database and the owner if need be."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        add_user_argument(parser)
        parser.add_argument("--name", default="Command line", help="What the tokens page calls it.")

    def handle(self, *args: Any, user: str | None, name: str, **options: Any) -> str:
        migrate()
        return ApiToken.issue(chosen_user(user), name[:120])[1]
