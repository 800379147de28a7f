from typing import Any

from django.core.management import BaseCommand, CommandParser

from experiments.accounts.links import sign_in_path
from experiments.management.processes import migrate
from experiments.management.users import add_user_argument, chosen_user, site_address


class Command(BaseCommand):
    help = "Print a single-use sign-in link."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        add_user_argument(parser)

    def handle(self, *args: Any, user: str | None, **options: Any) -> str:
        migrate()
        return site_address() + sign_in_path(chosen_user(user))
